#include "targets/arm/analysis.hpp"

#include <array>
#include <bit>

namespace jitrig::arm {
namespace {

class A32Analysis : Analysis {
public:
  using Analysis::Analysis;

  Instruction run() {
    constexpr unsigned always = 14;
    const unsigned condition = field(28, 4);
    condition > always ? unconditional() : conditional();
    instruction.conditional = condition < always;
    return std::move(instruction);
  }

private:
  void conditional() {
    if (is(0x0e000090, 0x00000090)) {
      multiply_or_extra_access();
    } else if (is(0x0d900000, 0x01000000)) {
      bit(25) ? move_half() : miscellaneous();
    } else if (is(0x0c000000, 0x00000000)) {
      data_processing();
    } else if (is(0x0e000010, 0x06000010)) {
      media();
    } else if (is(0x0c000000, 0x04000000)) {
      const Operand offset = bit(25) ? shifted_register() : Operand{.constant = field(0, 12)};
      transfer_one({.loads = bit(20), .size = bit(22) ? 1U : 4U}, reg(12), addressing(offset));
    } else if (is(0x0e000000, 0x08000000)) {
      load_or_store_multiple();
    } else if (is(0x0e000000, 0x0a000000)) {
      bit(24) ? call(pc_value() + static_cast<Address>(distance())) : branch(distance());
    } else if (is(0x0f000000, 0x0f000000)) {
      supervisor_call();
    } else {
      coprocessor();
    }
  }

  void unconditional() {
    if (is(0x0e000000, 0x0a000000)) { // blx
      call(pc_value() + static_cast<Address>(distance()) + Address{2} * field(24, 1) + 1);
    } else if (is(0x0e000000, 0x02000000)) {
      simd_data();
    } else if (is(0x0f100000, 0x04000000)) {
      simd_load_or_store();
    } else if (is(0x0f000000, 0x0e000000)) {
      coprocessor();
    } else { // Prefetches and barriers have no effect.
      instruction.effects_known = is(0x0c100000, 0x04100000);
    }
  }

  void data_processing() {
    using enum Operation;
    constexpr std::array operations{
        bitwise_and, other,   subtract, other,   add,        with_carry, with_carry, with_carry,
        compare,     compare, compare,  compare, bitwise_or, move,       bit_clear,  move_not};
    const Operand constant{.constant = std::rotr(field(0, 8), static_cast<int>(field(8, 4) * 2))};
    process(operations.at(field(21, 4)), reg(12), reg(16), bit(25) ? constant : shifted_register());
  }

  void move_half() {
    const std::uint32_t value = reg(16) << 12U | field(0, 12);
    if (!bit(21)) { // Otherwise msr, or a hint.
      bit(22) ? move_top(reg(12), value) : set_constant(slot(reg(12)), value);
    }
  }

  void miscellaneous() {
    const unsigned operation = field(4, 3);
    if (bit(7)) { // The halfword multiplies.
      compute(slot(reg(16)));
      compute(field(21, 2) == 2 ? slot(reg(12)) : no_slot);
    } else if (field(21, 2) == 1 && operation >= 1 && operation <= 3) {
      exchange(operation == 3, reg(0));
    } else if (operation >= 6) { // bkpt, and what only a kernel may do.
      transfer(Flow::trap);
    } else { // mrs, clz and the like. msr has 15 in this field.
      opaque(slot(reg(12)));
    }
  }

  void multiply_or_extra_access() {
    const unsigned kind = field(5, 2);
    const Operand offset =
        bit(22) ? Operand{.constant = reg(8) << 4U | reg(0)} : Operand{.reg = reg(0)};
    if (kind == 0 && bit(24)) {
      synchronisation();
    } else if (kind == 0) {
      compute(slot(reg(16)));
      compute(bit(23) || field(21, 2) == 2 ? slot(reg(12)) : no_slot);
    } else if (kind == 1 || bit(20)) {
      transfer_one({.loads = bit(20), .size = kind == 2 ? 1U : 2U, .sign_extends = kind != 1},
                   reg(12), addressing(offset));
    } else {
      transfer_two(kind == 2, reg(12), reg(12) + 1, addressing(offset));
    }
  }

  /// swp, and the exclusive and ordered accesses. A plain ordered store has no status register.
  void synchronisation() {
    constexpr std::array<unsigned, 4> sizes{4, 8, 1, 2};
    const unsigned size = sizes.at(field(21, 2));
    if (!bit(20)) {
      store(no_slot, size, {slot(reg(16))});
    }
    opaque(slot(reg(12)));
    opaque(bit(20) && size == 8 ? slot(reg(12) + 1) : no_slot);
  }

  void media() {
    if (is(0x01f000f0, 0x01f000f0)) { // udf
      transfer(Flow::trap);
    } else if (field(23, 2) == 2 || field(20, 5) == 0x18) { // Multiplies, divides and usad8.
      compute(slot(reg(16)));
      compute(field(20, 5) == 0x14 ? slot(reg(12)) : no_slot);
    } else if (is(0x01e0007f, 0x01c0001f) && field(16, 5) >= field(7, 5)) { // bfc
      const std::uint64_t cleared = low_bits(field(16, 5) + 1) & ~low_bits(field(7, 5));
      set_bits(slot(reg(12)), slot(reg(12)), low_bits(32) & ~cleared, 0);
    } else {
      compute(slot(reg(12)));
    }
  }

  Operand shifted_register() const { return field(4, 8) == 0 ? Operand{.reg = reg(0)} : Operand{}; }
  Addressing addressing(Operand offset) const {
    return {reg(16), offset, bit(23), bit(24), bit(21) || !bit(24)};
  }
  std::int64_t distance() const { return sign_extend(field(0, 24), 24) * 4; }
};

} // namespace

Instruction analyse_a32(const Abi& abi, std::uint32_t word, Address address) {
  return A32Analysis(abi, word, address, 4).run();
}

} // namespace jitrig::arm
