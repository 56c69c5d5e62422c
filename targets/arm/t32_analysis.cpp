#include "targets/arm/analysis.hpp"

#include <array>
#include <bit>

namespace jitrig::arm {
namespace {

class T32Analysis : Analysis {
public:
  using Analysis::Analysis;

  Instruction run() {
    if (is(0xfe400000, 0xe8000000)) {
      load_or_store_multiple();
    } else if (is(0xfe400000, 0xe8400000)) {
      dual_or_exclusive();
    } else if (is(0xfe000000, 0xea000000)) {
      data_processing(is(0x70f0, 0) ? Operand{.reg = reg(0)} : Operand{});
    } else if (is(0xec000000, 0xec000000)) {
      field(24, 2) == 3 ? simd_data() : coprocessor();
    } else if (is(0xf8008000, 0xf0000000)) {
      bit(25) ? plain_immediate() : data_processing({.constant = modified_immediate()});
    } else if (is(0xf8008000, 0xf0008000)) {
      branch_or_control();
    } else if (is(0xff100000, 0xf9000000)) {
      simd_load_or_store();
    } else if (is(0xfe000000, 0xf8000000)) {
      load_or_store();
    } else { // Operations on registers; the long multiplies write two.
      compute(slot(reg(8)));
      compute(field(23, 2) == 3 ? slot(reg(12)) : no_slot);
    }
    return std::move(instruction);
  }

private:
  void data_processing(Operand operand) {
    using enum Operation;
    const bool one_source = reg(16) == pc;
    const std::array operations{bitwise_and,
                                bit_clear,
                                one_source ? move : bitwise_or,
                                one_source ? move_not : other,
                                other,
                                other,
                                other,
                                other,
                                add,
                                other,
                                with_carry,
                                with_carry,
                                other,
                                subtract,
                                other,
                                other};
    process(reg(8) == pc ? compare : operations.at(field(21, 4)), reg(8), reg(16), operand);
  }

  void plain_immediate() {
    const unsigned operation = field(20, 5);
    const std::uint32_t half = reg(16) << 12U | immediate_12();
    const unsigned lowest = field(12, 3) * 4 + field(6, 2);
    if (operation == 0 || operation == 10) {
      process(operation == 0 ? Operation::add : Operation::subtract, reg(8), reg(16),
              {.constant = immediate_12()});
    } else if (operation == 4) {
      set_constant(slot(reg(8)), half);
    } else if (operation == 12) {
      move_top(reg(8), half);
    } else if (operation == 22 && reg(16) == pc) { // bfc
      const std::uint64_t cleared = low_bits(field(0, 5) + 1) & ~low_bits(lowest);
      set_bits(slot(reg(8)), slot(reg(8)), low_bits(32) & ~cleared, 0);
    } else {
      compute(slot(reg(8)));
    }
  }

  void branch_or_control() {
    const std::uint32_t sign = field(26, 1);
    const std::uint32_t j1 = field(13, 1);
    const std::uint32_t j2 = field(11, 1);
    const std::int64_t far =
        sign_extend(sign << 24U | (j1 ^ sign ^ 1U) << 23U | (j2 ^ sign ^ 1U) << 22U |
                        field(16, 10) << 12U | field(0, 11) << 1U,
                    25);
    if (bit(14)) { // bl, or blx to ARM code.
      call((bit(12) ? pc_value() + 1 : pc_value() & ~3U) + static_cast<Address>(far));
    } else if (bit(12)) {
      branch(far);
    } else if (field(23, 3) != 7) {
      branch(sign_extend(sign << 20U | j2 << 19U | j1 << 18U | field(16, 6) << 12U |
                             field(0, 11) << 1U,
                         21),
             true);
    } else if (bit(26)) { // udf, and the calls to higher levels.
      transfer(Flow::trap);
    } else if (field(21, 2) == 2) { // bxj
      exchange(false, reg(16));
    } else if (field(21, 2) == 3) { // mrs
      opaque(slot(reg(8)));
    }
  }

  void dual_or_exclusive() {
    const bool loads = bit(20);
    const Addressing addressing{reg(16), {.constant = field(0, 8) * 4}, bit(23), bit(24), bit(21)};
    if (bit(24) || bit(21)) {
      transfer_two(loads, reg(12), reg(8), addressing);
    } else if (loads && bit(23) && field(5, 3) == 0) { // tbb and tbh
      transfer(Flow::jump);
    } else if (loads) { // Where there is no second register, its field holds 15.
      opaque(slot(reg(12)));
      opaque(slot(reg(8)));
    } else if (bit(23)) {
      store(no_slot, 1U << field(4, 2), {slot(reg(16))});
      opaque(slot(reg(0)));
    } else { // strex
      store(no_slot, 4, {slot(reg(16)), std::int64_t{4} * field(0, 8)});
      opaque(slot(reg(8)));
    }
  }

  void load_or_store() {
    Addressing addressing{.base = reg(16)};
    if (bit(23) || reg(16) == pc) {
      addressing.offset.constant = field(0, 12);
    } else if (bit(11)) {
      addressing = {reg(16), {.constant = field(0, 8)}, bit(9), bit(10), bit(8)};
    } else if (field(4, 2) == 0) {
      addressing.offset.reg = reg(0);
    }
    transfer_one({.loads = bit(20), .size = 1U << field(21, 2), .sign_extends = bit(24)}, reg(12),
                 addressing);
  }

  std::uint32_t immediate_12() const {
    return field(26, 1) << 11U | field(12, 3) << 8U | field(0, 8);
  }

  /// A byte that is repeated, or one whose top bit is set, rotated.
  std::uint32_t modified_immediate() const {
    constexpr std::array<std::uint32_t, 4> repeats{1, 0x00010001, 0x01000100, 0x01010101};
    const std::uint32_t code = immediate_12();
    return code < 0x400 ? field(0, 8) * repeats.at(code >> 8U)
                        : std::rotr(0x80U | field(0, 7), static_cast<int>(code >> 7U));
  }
};

} // namespace

Instruction analyse_t32(const Abi& abi, std::uint32_t word, Address address) {
  return T32Analysis(abi, word, address, 4).run();
}

} // namespace jitrig::arm
