#include "targets/arm/assembler.hpp"

#include "targets/arm/family.hpp"

#include <algorithm>
#include <stdexcept>

namespace jitrig::arm {
namespace {

using Row = FrameEvent::Kind;

bool is_double(DwarfRegister reg) { return reg >= d0 && reg < d0 + 16; }

std::int64_t saved_size(DwarfRegister reg) { return is_double(reg) ? 8 : 4; }

} // namespace

const RegisterRoles& ArmAssembler::roles() const {
  static const std::vector<DwarfRegister> doubles{264, 265, 266, 267, 268, 269, 270, 271};
  static const RegisterRoles a32{{0, 1, 2}, {4, 5, 6, 7, 8, 9, 10}, doubles};
  static const RegisterRoles t32{{0, 1, 2}, {4, 5, 6, 8, 9, 10, 11}, doubles};
  return abi().mode_bits == 0 ? a32 : t32;
}

void ArmAssembler::lay_out(const FrameRequest& request) {
  std::vector<DwarfRegister> saves = request.saves;
  if (request.frame_pointer) {
    saves.push_back(abi().frame_pointer);
  }
  if (request.frame_pointer && abi().mode_bits == 0) {
    saves.push_back(ip); // It fills the word between fp and lr, which no walk uses.
  }
  if (request.frame_pointer || request.calls) {
    saves.push_back(lr);
  }
  std::ranges::sort(saves);
  pushes_.resize(2);
  for (const DwarfRegister reg : saves) {
    if (!is_double(reg)) {
      const bool splits_record = request.frame_pointer && reg > abi().frame_pointer && reg < ip;
      pushes_[splits_record ? 1 : 0].push_back(number(reg));
    } else if (pushes_.size() > 2 && pushes_.back().back() + 1 == reg) {
      pushes_.back().push_back(reg);
    } else {
      pushes_.push_back({reg});
    }
  }
  std::erase(pushes_, Push{});
}

void ArmAssembler::prologue(const FrameRequest& request) {
  if (request.sign_return_address) {
    throw std::invalid_argument("32-bit Arm cannot sign a return address");
  }
  lay_out(request);
  for (const Push& push : pushes_) {
    transfer(push, false);
    const std::int64_t size = saved_size(push[0]);
    note_stack_move(size * std::ssize(push));
    std::int64_t at = -depth_;
    for (const DwarfRegister reg : push) {
      if (reg != ip) {
        frame_event(Row::offset, reg, at);
      }
      at += size;
    }
    if (request.frame_pointer && !cfa_on_fp_) {
      add_constant(abi().frame_pointer, sp,
                   static_cast<std::int32_t>(depth_ - frame_pointer_depth()));
      frame_event(Row::def_cfa, abi().frame_pointer, frame_pointer_depth());
      cfa_on_fp_ = true;
    }
  }
  pushed_depth_ = depth_;
  if (request.calls || request.locals != 0) {
    const auto bottom = static_cast<std::uint64_t>(depth_) + request.locals;
    lower_stack(static_cast<std::int64_t>(align_up(bottom, abi().stack_alignment)) - depth_);
  }
  locals_depth_ = depth_;
}

void ArmAssembler::leave(std::optional<Address> callee) {
  const std::int64_t depth = depth_;
  const bool cfa_on_fp = cfa_on_fp_;
  if (cfa_on_fp_) {
    add_constant(sp, abi().frame_pointer,
                 static_cast<std::int32_t>(frame_pointer_depth() - pushed_depth_));
    frame_event(Row::def_cfa, sp, pushed_depth_);
    cfa_on_fp_ = false;
    depth_ = pushed_depth_;
  }
  lower_stack(pushed_depth_ - depth_);
  bool returned = false;
  for (auto push = pushes_.rbegin(); push != pushes_.rend(); ++push) {
    returned = !callee && push->back() == lr;
    transfer(*push, true, returned);
    if (!returned) {
      note_stack_move(-saved_size(push->back()) * std::ssize(*push));
      for (const DwarfRegister reg : *push) {
        if (reg != ip) {
          frame_event(Row::restore, reg);
        }
      }
    }
  }
  if (!returned) {
    callee ? jump(*callee) : jump_register(lr);
  }
  depth_ = depth;
  cfa_on_fp_ = cfa_on_fp;
}

void ArmAssembler::transfer(const Push& push, bool pop, bool returns) {
  if (is_double(push[0])) {
    const auto words = static_cast<std::uint32_t>(push.size() * 2);
    put_32((pop ? 0xecbd0b00 : 0xed2d0b00) | (push[0] - d0) << 12U | words); // vpop or vpush
    return;
  }
  RegisterSet registers = 0;
  for (const DwarfRegister reg : push) {
    registers |= 1U << (returns && reg == lr ? pc : reg);
  }
  push_or_pop(pop, registers);
}

void ArmAssembler::allocate(DwarfRegister bytes) {
  if (!cfa_on_fp_) {
    throw std::invalid_argument("allocating on the stack needs a frame pointer");
  }
  add_register(true, sp, sp, bytes);
}

MemoryOperand ArmAssembler::locals() const {
  const std::int64_t base_depth = cfa_on_fp_ ? frame_pointer_depth() : depth_;
  return {cfa_on_fp_ ? abi().frame_pointer : sp,
          static_cast<std::int32_t>(base_depth - locals_depth_)};
}

void ArmAssembler::lower_stack(std::int64_t bytes) {
  if (!fits_signed(depth_ + bytes, 32)) {
    throw std::invalid_argument("an Arm frame must be smaller than 2 GiB");
  }
  if (bytes != 0) {
    add_constant(sp, sp, static_cast<std::int32_t>(-bytes));
    note_stack_move(bytes);
  }
}

void ArmAssembler::note_stack_move(std::int64_t bytes) {
  depth_ += bytes;
  if (!cfa_on_fp_) {
    frame_event(Row::def_cfa_offset, 0, depth_);
  }
}

void ArmAssembler::load_constant(DwarfRegister to, std::uint64_t value) {
  const DwarfRegister into = to == sp ? ip : to;
  move_half(into, static_cast<std::uint16_t>(value), false);
  if (const auto top = static_cast<std::uint16_t>(value >> 16U); top != 0) {
    move_half(into, top, true);
  }
  if (into != to) {
    move(to, into);
  }
}

void ArmAssembler::add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) {
  const auto size = static_cast<std::uint32_t>(value < 0 ? -std::int64_t{value} : value);
  if (value == 0) {
    move(to, from);
  } else if (to == sp && from != sp && abi().mode_bits != 0) {
    // Thumb can add into sp only from sp.
    add_constant(ip, from, value);
    move(sp, ip);
  } else if (!add_immediate(value < 0, to, from, size)) {
    if (from == ip) {
      throw std::invalid_argument("a constant too large for one instruction cannot be added to ip");
    }
    load_constant(ip, size);
    add_register(value < 0, to, from, ip);
  }
}

void ArmAssembler::add(DwarfRegister to, DwarfRegister addend) {
  addend == sp ? add_register(false, to, sp, to) : add_register(false, to, to, addend);
}

void ArmAssembler::access(bool load, DwarfRegister reg, MemoryOperand memory) {
  if (!access_word(load, reg, memory)) {
    add_constant(ip, memory.base, memory.offset);
    access_word(load, reg, {ip, 0});
  }
}

void ArmAssembler::load_word(DwarfRegister to, MemoryOperand from) { access(true, to, from); }

void ArmAssembler::store_word(DwarfRegister from, MemoryOperand to) { access(false, from, to); }

void ArmAssembler::load_floating(DwarfRegister to, MemoryOperand from) {
  if (!is_double(to)) {
    throw std::invalid_argument(abi().register_name(to) + " is not one of d0-d15");
  }
  if (from.offset % 4 != 0 || from.offset < -1020 || from.offset > 1020) {
    add_constant(ip, from.base, from.offset);
    from = {ip, 0};
  }
  const auto words = static_cast<std::uint32_t>(from.offset < 0 ? -from.offset : from.offset) / 4;
  put_32((from.offset < 0 ? 0xed100b00 : 0xed900b00) | number(from.base) << 16U | (to - d0) << 12U |
         words); // vldr
}

void ArmAssembler::branch_if_zero(DwarfRegister value, Label to) {
  constexpr std::uint32_t equal = 0;
  compare_and_branch(value, equal, to);
}

void ArmAssembler::branch_unless_zero(DwarfRegister value, Label to) {
  constexpr std::uint32_t not_equal = 1;
  compare_and_branch(value, not_equal, to);
}

void ArmAssembler::jump(Address to) {
  if ((to & abi().mode_mask) == abi().mode_bits) {
    branch_to(abi().without_mode(to));
  } else {
    load_constant(ip, to);
    jump_register(ip);
  }
}

void ArmAssembler::system_call(std::uint32_t call_number,
                               std::span<const std::uint64_t> constants) {
  if (constants.size() > 4) {
    throw std::invalid_argument("a system call takes at most four constants");
  }
  if (constants.size() == 4) {
    borrow_r4(false);
  }
  DwarfRegister argument = 1;
  for (const std::uint64_t constant : constants) {
    load_constant(argument++, constant);
  }
  borrow_r7(false);
  load_constant(system_call_register, call_number);
  supervisor_call();
  borrow_r7(true);
  if (constants.size() == 4) {
    borrow_r4(true);
  }
}

/// Keeps it on the stack, with r3 for alignment.
void ArmAssembler::borrow_r4(bool give_back) {
  transfer({3, 4}, give_back);
  note_stack_move(give_back ? -8 : 8);
  if (frame_saves(4)) {
    return;
  }
  if (give_back) {
    frame_event(Row::restore, 4);
  } else if (cfa_on_fp_) {
    // After an allocation, only sp knows where the slot is.
    frame_event(Row::expression, 4, 0, {0x7d, 4}); // DW_OP_breg13 4
  } else {
    frame_event(Row::offset, 4, 4 - depth_);
  }
}

/// Keeps it in ip, which the kernel preserves. In Thumb code the CFA may have to follow it there.
void ArmAssembler::borrow_r7(bool give_back) {
  constexpr DwarfRegister r7 = system_call_register;
  give_back ? move(r7, ip) : move(ip, r7);
  if (cfa_on_fp_ && abi().frame_pointer == r7) {
    frame_event(Row::def_cfa_register, give_back ? r7 : ip);
  } else if (!frame_saves(r7)) {
    give_back ? frame_event(Row::restore, r7) : frame_event(Row::in_register, r7, ip);
  }
}

bool ArmAssembler::frame_saves(DwarfRegister reg) const {
  return std::ranges::any_of(pushes_,
                             [&](const Push& push) { return std::ranges::count(push, reg) != 0; });
}

std::uint32_t ArmAssembler::number(DwarfRegister reg) {
  if (reg > lr) {
    throw std::invalid_argument("this Arm operand must be one of r0-r14");
  }
  return reg;
}

std::uint32_t ArmAssembler::distance_within(Address from, Address to, unsigned bits) {
  if (!fits_signed(static_cast<std::int64_t>(to - from), bits)) {
    throw std::invalid_argument("an Arm branch cannot reach its target");
  }
  return static_cast<std::uint32_t>(to - from);
}

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return abi.mode_bits == 0 ? make_a32_assembler(abi, origin) : make_t32_assembler(abi, origin);
}

} // namespace jitrig::arm
