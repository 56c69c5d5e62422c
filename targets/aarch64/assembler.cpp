// A frame, from the top: the saved registers, with the frame record at their bottom, then the
// locals. One pre-indexed store makes room for all the saves, as in GCC's prologues.

#include "targets/aarch64/family.hpp"

#include <stdexcept>

namespace jitrig::aarch64 {
namespace {

using Row = FrameEvent::Kind;

constexpr DwarfRegister temporary = 16;

/// Puts the distance, in instructions, into the `Bits` bits that start at `First`.
template <unsigned First, unsigned Bits> std::uint32_t distance_field(Address from, Address to) {
  const auto distance = static_cast<std::int64_t>(to - from);
  if (distance % 4 != 0 || !fits_signed(distance / 4, Bits)) {
    throw std::invalid_argument("an AArch64 branch cannot reach its target");
  }
  return static_cast<std::uint32_t>(bit_field(to - from, 2, Bits) << First);
}

template <unsigned First, unsigned Bits>
void patch_distance(const Abi& /*abi*/, std::span<std::uint8_t> code, Address from, Address to) {
  const std::span<std::uint8_t> word = code.first(4);
  store_unsigned(word,
                 load_unsigned(word, ByteOrder::little) | distance_field<First, Bits>(from, to),
                 ByteOrder::little);
}

bool is_vector(DwarfRegister reg) { return reg >= v0 && reg < v0 + 32; }

/// The number of x0-x30; also of sp, where the encoding takes 31 to mean it.
std::uint32_t number(DwarfRegister reg, DwarfRegister highest = lr) {
  if (reg > highest) {
    throw std::invalid_argument("this AArch64 operand must be an integer register");
  }
  return reg;
}

/// One or two registers that a single instruction saves, `offset` bytes into the save area.
struct SaveGroup {
  std::vector<DwarfRegister> registers{};
  std::int32_t offset = 0;
};

class A64Assembler final : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles{
        {0, 1, 2}, {19, 20, 21, 22, 23, 24, 25, 26, 27, 28}, {72, 73, 74, 75, 76, 77, 78, 79}};
    return roles;
  }

  void prologue(const FrameRequest& request) override {
    lay_out(request);
    if (signs_) {
      put(0xd503233f); // paciasp
      frame_event(Row::negate_ra_state);
    }
    for (const SaveGroup& group : groups_) {
      transfer(group, false);
      if (group.offset == 0) {
        note_stack_move(saves_size_);
      }
      std::int64_t at = group.offset - saves_size_;
      for (const DwarfRegister reg : group.registers) {
        frame_event(Row::offset, reg, at);
        at += 8;
      }
      if (group.offset == 0 && request.frame_pointer) {
        add_constant(fp, sp, 0);
        frame_event(Row::def_cfa_register, fp);
        cfa_on_fp_ = true;
      }
    }
    lower_stack(static_cast<std::int64_t>(align_up(request.locals, abi().stack_alignment)));
    locals_depth_ = depth_;
  }

  void grow_frame(std::int32_t bytes) override { lower_stack(bytes); }

  void allocate(DwarfRegister bytes) override {
    if (!cfa_on_fp_) {
      throw std::invalid_argument("allocating on the stack needs a frame pointer");
    }
    add_register(true, sp, sp, bytes);
  }

  MemoryOperand locals() const override {
    const std::int64_t base_depth = cfa_on_fp_ ? saves_size_ : depth_;
    return {cfa_on_fp_ ? fp : sp, static_cast<std::int32_t>(base_depth - locals_depth_)};
  }

  void nop() override { put(0xd503201f); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    std::uint32_t opcode = 0xd2800000; // movz
    for (std::uint32_t part = 0; part < 4; ++part) {
      const auto bits = static_cast<std::uint32_t>(bit_field(value, part * 16, 16));
      if (bits != 0 || (value == 0 && part == 0)) {
        put(opcode | part << 21U | bits << 5U | number(through(to)));
        opcode = 0xf2800000; // movk
      }
    }
    finish_through(to);
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, patch_distance<5, 19>);
    put(0x10000000 | number(to)); // adr
  }

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    const auto size = static_cast<std::uint32_t>(value < 0 ? -std::int64_t{value} : value);
    if (value == 0 && to != sp && from != sp) {
      put(0xaa0003e0 | number(from) << 16U | number(to)); // mov
    } else if (size < 0x1000 || (size % 0x1000 == 0 && size < 0x1000000)) {
      const std::uint32_t field = size < 0x1000 ? size : 0x1000U | size >> 12U;
      put((value < 0 ? 0xd1000000 : 0x91000000) | field << 10U | number(from, sp) << 5U |
          number(to, sp));
    } else {
      load_constant(temporary, size);
      add_register(value < 0, to, from, temporary);
    }
  }

  void add(DwarfRegister to, DwarfRegister addend) override {
    addend == sp ? add_register(false, to, sp, to) : add_register(false, to, to, addend);
  }

  void load_word(DwarfRegister to, MemoryOperand from) override {
    access(0xf8400000, number(through(to)), from);
    finish_through(to);
  }
  void store_word(DwarfRegister from, MemoryOperand to) override {
    if (from == sp) {
      add_constant(through(from), sp, 0);
    }
    access(0xf8000000, number(through(from)), to);
  }
  void store_32_bits(DwarfRegister from, MemoryOperand to) override {
    access(0xb8000000, number(from), to);
  }
  void load_floating(DwarfRegister to, MemoryOperand from) override {
    if (!is_vector(to)) {
      throw std::invalid_argument(abi().register_name(to) + " is not a floating-point register");
    }
    access(0xfc400000, to - v0, from);
  }

  void branch(Label to) override {
    refer_to(to, patch_distance<0, 26>);
    put(0x14000000);
  }
  void branch_if_zero(DwarfRegister value, Label to) override {
    refer_to(to, patch_distance<5, 19>);
    put(0xb4000000 | number(value));
  }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    refer_to(to, patch_distance<5, 19>);
    put(0xb5000000 | number(value));
  }
  void call(Address callee) override { put(0x94000000 | distance_field<0, 26>(here(), callee)); }
  void jump(Address to) override { put(0x14000000 | distance_field<0, 26>(here(), to)); }
  void call_register(DwarfRegister callee) override { put(0xd63f0000 | number(callee) << 5U); }
  void jump_register(DwarfRegister to) override { put(0xd61f0000 | number(to) << 5U); }
  void read_link(DwarfRegister to) override { add_constant(to, lr, 0); }
  void write_link(DwarfRegister from) override { add_constant(lr, from, 0); }

  void system_call(std::uint32_t call_number, std::span<const std::uint64_t> constants) override {
    if (constants.size() > 4) {
      throw std::invalid_argument("a system call takes at most four constants");
    }
    DwarfRegister argument = 1;
    for (const std::uint64_t constant : constants) {
      load_constant(argument++, constant);
    }
    load_constant(system_call_register, call_number);
    put(0xd4000001); // svc #0
  }

  void illegal_instruction() override { put(0); } // udf #0

private:
  void leave(std::optional<Address> callee) override {
    const std::int64_t depth = depth_;
    cfa_on_fp_ ? add_constant(sp, fp, 0) : lower_stack(saves_size_ - depth_);
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      transfer(*group, true);
      if (group->offset == 0) {
        frame_event(Row::def_cfa, sp, 0);
      }
      for (const DwarfRegister reg : group->registers) {
        frame_event(Row::restore, reg);
      }
    }
    if (signs_) {
      put(0xd50323bf); // autiasp
      frame_event(Row::negate_ra_state);
    }
    callee ? jump(*callee) : put(0xd65f03c0); // ret
    depth_ = depth;
  }

  void lay_out(const FrameRequest& request) {
    signs_ = request.sign_return_address;
    std::vector<DwarfRegister> saves;
    if (request.frame_pointer) {
      saves.push_back(fp);
    }
    if (request.frame_pointer || request.calls) {
      saves.push_back(lr);
    }
    for (const bool vectors : {false, true}) {
      for (const DwarfRegister reg : request.saves) {
        if (is_vector(reg) == vectors) {
          saves.push_back(reg);
        }
      }
    }
    for (const DwarfRegister reg : saves) {
      if (groups_.empty() || groups_.back().registers.size() == 2 ||
          is_vector(groups_.back().registers[0]) != is_vector(reg)) {
        groups_.push_back({.offset = saves_size_});
      }
      groups_.back().registers.push_back(reg);
      saves_size_ += 8;
    }
    saves_size_ += saves_size_ % 16;
  }

  /// The first group's store lowers sp over the whole save area, and its load raises it again.
  void transfer(const SaveGroup& group, bool load) {
    const bool vector = is_vector(group.registers[0]);
    const auto field = [&](std::size_t i) {
      return vector ? group.registers[i] - v0 : number(group.registers[i]);
    };
    const std::uint32_t load_bit = load ? 1U << 22U : 0;
    const std::uint32_t single = (vector ? 0xfc000000 : 0xf8000000) | load_bit;
    const bool moves_sp = group.offset == 0;
    const std::int32_t sp_move = load ? saves_size_ : -saves_size_;
    const auto offset = static_cast<std::uint32_t>(moves_sp ? sp_move : group.offset);
    const std::uint32_t post_or_pre = load ? 1 : 3;
    if (group.registers.size() == 2) {
      put((vector ? 0x6c000000 : 0xa8000000) | (moves_sp ? post_or_pre : 2U) << 23U | load_bit |
          (offset >> 3U & 0x7fU) << 15U | field(1) << 10U | sp << 5U | field(0));
    } else if (moves_sp) {
      put(single | (offset & 0x1ffU) << 12U | post_or_pre << 10U | sp << 5U | field(0));
    } else {
      access(single, field(0), {sp, group.offset});
    }
  }

  /// `unscaled` is the opcode of the ldur or stur form.
  void access(std::uint32_t unscaled, std::uint32_t reg, MemoryOperand memory) {
    const std::int32_t size = 1 << (unscaled >> 30U);
    const std::uint32_t operands = number(memory.base, sp) << 5U | reg;
    if (memory.offset >= 0 && memory.offset % size == 0 && memory.offset / size < 0x1000) {
      put(unscaled | 1U << 24U | static_cast<std::uint32_t>(memory.offset / size) << 10U |
          operands);
    } else if (fits_signed(memory.offset, 9)) {
      put(unscaled | (static_cast<std::uint32_t>(memory.offset) & 0x1ffU) << 12U | operands);
    } else {
      add_constant(temporary, memory.base, memory.offset);
      put(unscaled | 1U << 24U | temporary << 5U | reg);
    }
  }

  void add_register(bool subtract, DwarfRegister to, DwarfRegister from, DwarfRegister addend) {
    const std::uint32_t extended = to == sp || from == sp ? 0x206000 : 0; // The form that takes sp.
    put((subtract ? 0xcb000000 : 0x8b000000) | extended | number(addend) << 16U |
        number(from, sp) << 5U | number(to, sp));
  }

  /// Whole pages first, then the rest, with a row for each.
  void lower_stack(std::int64_t bytes) {
    if (!fits_signed(depth_ + bytes, 32)) {
      throw std::invalid_argument("an AArch64 frame must be smaller than 2 GiB");
    }
    for (const std::int64_t step : {bytes - bytes % 0x1000, bytes % 0x1000}) {
      if (step != 0) {
        add_constant(sp, sp, static_cast<std::int32_t>(-step));
        note_stack_move(step);
      }
    }
  }

  void note_stack_move(std::int64_t bytes) {
    depth_ += bytes;
    if (!cfa_on_fp_) {
      frame_event(Row::def_cfa_offset, 0, depth_);
    }
  }

  // Only additions can name sp, so other operations on it go through x17.
  static DwarfRegister through(DwarfRegister reg) { return reg == sp ? 17 : reg; }
  void finish_through(DwarfRegister to) {
    if (to == sp) {
      add_constant(sp, through(sp), 0);
    }
  }

  void put(std::uint32_t instruction) { emit(instruction, 4, ByteOrder::little); }

  std::vector<SaveGroup> groups_;
  bool signs_ = false;
  bool cfa_on_fp_ = false;
  // Distances below the CFA.
  std::int32_t saves_size_ = 0;
  std::int64_t depth_ = 0; ///< Of sp, run-time allocations apart.
  std::int64_t locals_depth_ = 0;
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<A64Assembler>(abi, origin);
}

} // namespace jitrig::aarch64
