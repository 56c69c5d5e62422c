#include "targets/load_store_assembler.hpp"

#include <stdexcept>

namespace jitrig {
namespace {

constexpr std::uint32_t max_load_store_locals = 1U << 30U;
constexpr DwarfRegister bank_size = 32;

} // namespace

void LoadStoreAssembler::lay_out(const FrameRequest& request) {
  if (request.sign_return_address) {
    throw std::invalid_argument(abi().name + " cannot sign return addresses");
  }
  if (request.locals > max_load_store_locals) {
    throw std::invalid_argument("a frame's locals cannot exceed 1 GiB");
  }
  std::uint64_t depth = 0;
  const auto place = [&](DwarfRegister reg) {
    const bool is_double = reg >= bank_size;
    const std::uint64_t size = is_double ? 8 : abi().address_size;
    depth = align_up(depth + size, size);
    saves_.push_back({reg, static_cast<std::int32_t>(depth), is_double});
  };
  if (request.calls || request.frame_pointer) {
    place(*abi().link_register);
  }
  if (request.frame_pointer) {
    place(abi().frame_pointer);
  }
  for (const DwarfRegister reg : request.saves) {
    place(reg);
  }
  saves_depth_ = static_cast<std::int32_t>(align_up(depth, abi().stack_alignment));
  locals_depth_ =
      saves_depth_ + static_cast<std::int32_t>(align_up(request.locals, abi().stack_alignment));
}

void LoadStoreAssembler::prologue(const FrameRequest& request) {
  lay_out(request);
  const std::int32_t size =
      locals_depth_ + static_cast<std::int32_t>(request.calls ? abi().linkage_size : 0);
  // A large frame is built in two steps, so that the saves stay within reach of sp.
  grow_frame(fits_signed(size, immediate_bits_) ? size : saves_depth_);
  for (const Save& save : saves_) {
    const MemoryOperand slot{abi().stack_pointer, sp_depth_ - save.below_cfa};
    if (save.is_double) {
      access(Access::store_double, save.reg, slot);
    } else {
      store_word(save.reg, slot);
    }
    describe(save, FrameEvent::Kind::offset);
  }
  if (request.frame_pointer && abi().frame_chain) {
    set_up_frame_pointer(0);
  }
  grow_frame(size - sp_depth_);
  if (request.frame_pointer && !abi().frame_chain) {
    set_up_frame_pointer(size);
  }
}

void LoadStoreAssembler::set_up_frame_pointer(std::int32_t below_cfa) {
  add_constant(abi().frame_pointer, abi().stack_pointer, sp_depth_ - below_cfa);
  frame_event(FrameEvent::Kind::def_cfa, abi().frame_pointer, below_cfa);
  frame_pointer_depth_ = below_cfa;
}

void LoadStoreAssembler::describe(const Save& save, FrameEvent::Kind kind) {
  const auto record = [&](DwarfRegister reg, std::int32_t at) {
    frame_event(kind, reg, kind == FrameEvent::Kind::offset ? at - save.below_cfa : 0);
  };
  if (save.is_double && abi().registers.at(abi().slot_of(save.reg)).size == 4) {
    // A pair of registers, of which the first holds the low word.
    const std::int32_t low_word = abi().byte_order == ByteOrder::big ? 4 : 0;
    record(save.reg, low_word);
    record(save.reg + 1, 4 - low_word);
  } else {
    record(save.reg, 0);
  }
}

void LoadStoreAssembler::grow_frame(std::int32_t bytes) {
  if (bytes == 0) {
    return;
  }
  add_constant(abi().stack_pointer, abi().stack_pointer, -bytes);
  sp_depth_ += bytes;
  if (!frame_pointer_depth_) {
    frame_event(FrameEvent::Kind::def_cfa_offset, 0, sp_depth_);
  }
}

void LoadStoreAssembler::allocate(DwarfRegister bytes) {
  if (!frame_pointer_depth_) {
    throw std::invalid_argument("allocating at run time needs a frame pointer");
  }
  subtract_registers(abi().stack_pointer, abi().stack_pointer, bytes);
}

MemoryOperand LoadStoreAssembler::locals() const {
  if (frame_pointer_depth_) {
    return {abi().frame_pointer, *frame_pointer_depth_ - locals_depth_};
  }
  return {abi().stack_pointer, sp_depth_ - locals_depth_};
}

void LoadStoreAssembler::leave(std::optional<Address> callee) {
  const DwarfRegister sp = abi().stack_pointer;
  std::int32_t depth = sp_depth_;
  if (frame_pointer_depth_) {
    depth = saves_depth_;
    add_constant(sp, abi().frame_pointer, *frame_pointer_depth_ - depth);
    frame_event(FrameEvent::Kind::def_cfa, sp, depth);
  } else if (!fits_signed(depth, immediate_bits_)) {
    depth = saves_depth_;
    add_constant(sp, sp, sp_depth_ - depth);
    frame_event(FrameEvent::Kind::def_cfa_offset, 0, depth);
  }
  for (const Save& save : saves_) {
    const MemoryOperand slot{sp, depth - save.below_cfa};
    if (save.is_double) {
      load_floating(save.reg, slot);
    } else {
      load_word(save.reg, slot);
    }
    describe(save, FrameEvent::Kind::restore);
  }
  pop_and_leave(depth, callee);
}

void LoadStoreAssembler::pop_and_leave(std::int32_t bytes, std::optional<Address> callee) {
  if (bytes != 0) {
    add_immediate(abi().stack_pointer, abi().stack_pointer, bytes);
    frame_event(FrameEvent::Kind::def_cfa_offset, 0, 0);
  }
  if (callee) {
    jump(*callee);
  } else {
    jump_register(*abi().link_register);
  }
}

void LoadStoreAssembler::add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) {
  if (fits_signed(value, immediate_bits_)) {
    add_immediate(to, from, value);
  } else {
    load_constant(temporary_, static_cast<std::uint64_t>(std::int64_t{value}));
    add_registers(to, from, temporary_);
  }
}

void LoadStoreAssembler::access(Access kind, DwarfRegister reg, MemoryOperand memory) {
  if (!fits_signed(memory.offset, immediate_bits_)) {
    add_constant(temporary_, memory.base, memory.offset);
    memory = {temporary_, 0};
  }
  access_near(kind, reg, memory);
}

void LoadStoreAssembler::load_word(DwarfRegister to, MemoryOperand from) {
  access(is_64_bit() ? Access::load_64 : Access::load_32, to, from);
}

void LoadStoreAssembler::store_word(DwarfRegister from, MemoryOperand to) {
  access(is_64_bit() ? Access::store_64 : Access::store_32, from, to);
}

void LoadStoreAssembler::store_32_bits(DwarfRegister from, MemoryOperand to) {
  access(Access::store_32, from, to);
}

void LoadStoreAssembler::load_floating(DwarfRegister to, MemoryOperand from) {
  access(Access::load_double, to, from);
}

std::uint32_t LoadStoreAssembler::integer_number(DwarfRegister reg) const {
  if (reg >= bank_size) {
    throw std::invalid_argument(abi().register_name(reg) + " is not an integer register");
  }
  return reg;
}

std::uint32_t LoadStoreAssembler::floating_number(DwarfRegister reg) const {
  if (reg < bank_size || reg >= 2 * bank_size) {
    throw std::invalid_argument(abi().register_name(reg) + " is not a floating-point register");
  }
  return reg - bank_size;
}

std::uint32_t LoadStoreAssembler::number_in(Access kind, DwarfRegister reg) const {
  return kind >= Access::load_double ? floating_number(reg) : integer_number(reg);
}

void LoadStoreAssembler::load_system_call_constants(DwarfRegister first,
                                                    std::span<const std::uint64_t> constants) {
  if (constants.size() > 4) {
    throw std::invalid_argument("a system call takes at most four constants");
  }
  for (const std::uint64_t constant : constants) {
    load_constant(first++, constant);
  }
}

std::uint64_t LoadStoreAssembler::distance_within(Address from, Address to, unsigned bits) {
  if (!fits_signed(static_cast<std::int64_t>(to - from), bits)) {
    throw std::invalid_argument("a branch cannot reach its target");
  }
  return to - from;
}

void LoadStoreAssembler::set_instruction_bits(const Abi& abi, std::span<std::uint8_t> code,
                                              std::uint64_t bits) {
  const auto word = code.first(4);
  store_unsigned(word, load_unsigned(word, abi.byte_order) | bits, abi.byte_order);
}

} // namespace jitrig
