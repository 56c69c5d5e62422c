// Uses the 16-bit form of an instruction where there is one, as compilers do, so that rows start at
// addresses which are not multiples of four.

#include "targets/arm/assembler.hpp"

#include <bit>

namespace jitrig::arm {
namespace {

class T32Assembler final : public ArmAssembler {
public:
  using ArmAssembler::ArmAssembler;

  void nop() override { put_16(0xbf00); }
  void illegal_instruction() override { put_16(0xde00); } // udf #0

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, [](const Abi&, std::span<std::uint8_t> code, Address, Address address) {
      set_bits(code, immediate_field(address | 1U));
      set_bits(code.subspan(4), immediate_field(address >> 16U));
    });
    move_half(to, 0, false);
    move_half(to, 0, true);
  }

  void branch(Label to) override {
    refer_to(to, [](const Abi&, std::span<std::uint8_t> code, Address from, Address address) {
      set_bits(code, branch_field(from, address));
    });
    put_32(0xf0009000);
  }

  void call(Address callee) override {
    const Address code = abi().without_mode(callee);
    // blx counts from a multiple of four.
    put_32(code == callee ? 0xf000c000 | branch_field(here() & ~Address{3}, code)
                          : 0xf000d000 | branch_field(here(), code));
  }

  void call_register(DwarfRegister callee) override { put_16(0x4780 | number(callee) << 3U); }
  void jump_register(DwarfRegister to) override { put_16(0x4700 | number(to) << 3U); }

private:
  void move(DwarfRegister to, DwarfRegister from) override { put_16(0x4600 | any_two(to, from)); }

  void move_half(DwarfRegister to, std::uint16_t value, bool top) override {
    put_32((top ? 0xf2c00000 : 0xf2400000) | number(to) << 8U | immediate_field(value));
  }

  bool add_immediate(bool subtract, DwarfRegister to, DwarfRegister from,
                     std::uint32_t value) override {
    const bool words_from_sp = from == sp && value % 4 == 0;
    if (words_from_sp && to == sp && value < 512) {
      put_16((subtract ? 0xb080 : 0xb000) | value / 4);
    } else if (words_from_sp && to < 8 && !subtract && value < 1024) {
      put_16(0xa800 | to << 8U | value / 4);
    } else if (value < 0x1000) {
      put_32((subtract ? 0xf2a00000 : 0xf2000000) | operands(to, from) | immediate_field(value));
    } else {
      return false;
    }
    return true;
  }

  void add_register(bool subtract, DwarfRegister to, DwarfRegister from,
                    DwarfRegister addend) override {
    if (!subtract && to == from) {
      put_16(0x4400 | any_two(to, addend));
    } else {
      put_32((subtract ? 0xeba00000 : 0xeb000000) | operands(to, from) | number(addend));
    }
  }

  bool access_word(bool load, DwarfRegister reg, MemoryOperand memory) override {
    const auto offset = static_cast<std::uint32_t>(memory.offset);
    const bool narrow = reg < 8 && offset % 4 == 0;
    const std::uint32_t wide =
        (load ? 0xf8500000 : 0xf8400000) | number(memory.base) << 16U | number(reg) << 12U;
    if (narrow && memory.base == sp && offset < 1024) {
      put_16((load ? 0x9800 : 0x9000) | reg << 8U | offset / 4);
    } else if (narrow && memory.base < 8 && offset < 128) {
      put_16((load ? 0x6800 : 0x6000) | offset << 4U | memory.base << 3U | reg);
    } else if (offset < 0x1000) {
      put_32(wide | 1U << 23U | offset);
    } else if (memory.offset < 0 && memory.offset > -0x100) {
      put_32(wide | 0xc00U | -offset);
    } else {
      return false;
    }
    return true;
  }

  void push_or_pop(bool pop, RegisterSet registers) override {
    const RegisterSet high = registers & ~0xffU;
    if (high == 0 || high == 1U << (pop ? pc : lr)) {
      put_16((pop ? 0xbc00 : 0xb400) | (high == 0 ? 0 : 0x100U) | (registers & 0xffU));
    } else if (std::has_single_bit(registers)) {
      const auto reg = static_cast<std::uint32_t>(std::countr_zero(registers));
      put_32((pop ? 0xf85d0b04 : 0xf84d0d04) | reg << 12U); // ldr or str, with write-back
    } else {
      put_32((pop ? 0xe8bd0000 : 0xe92d0000) | registers);
    }
  }

  void compare_and_branch(DwarfRegister value, std::uint32_t condition, Label to) override {
    value < 8 ? put_16(0x2800 | value << 8U) : put_32(0xf1b00f00 | number(value) << 16U);
    refer_to(to, [](const Abi&, std::span<std::uint8_t> code, Address from, Address address) {
      const std::uint32_t distance = distance_within(from + 4, address, 21);
      set_bits(code, bit_field(distance, 20, 1) << 26U | bit_field(distance, 12, 6) << 16U |
                         bit_field(distance, 18, 1) << 13U | bit_field(distance, 19, 1) << 11U |
                         bit_field(distance, 1, 11));
    });
    put_32(0xf0008000 | condition << 22U);
  }

  void branch_to(Address to) override { put_32(0xf0009000 | branch_field(here(), to)); }
  void supervisor_call() override { put_16(0xdf00); }

  void put_16(std::uint32_t instruction) { emit(instruction, 2, ByteOrder::little); }
  /// The high half comes first.
  void put_32(std::uint32_t instruction) override {
    emit(std::rotl(instruction, 16), 4, ByteOrder::little);
  }

  static std::uint32_t any_two(DwarfRegister rd, DwarfRegister rm) {
    return number(rd) / 8 << 7U | number(rm) << 3U | rd % 8;
  }
  static std::uint32_t operands(DwarfRegister rd, DwarfRegister rn) {
    return number(rn) << 16U | number(rd) << 8U;
  }
  static std::uint32_t immediate_field(std::uint64_t value) {
    return static_cast<std::uint32_t>(bit_field(value, 12, 4) << 16U |
                                      bit_field(value, 11, 1) << 26U |
                                      bit_field(value, 8, 3) << 12U | bit_field(value, 0, 8));
  }
  static std::uint32_t branch_field(Address from, Address to) {
    const std::uint32_t distance = distance_within(from + 4, to, 25);
    const std::uint64_t sign = bit_field(distance, 24, 1);
    const std::uint64_t j1 = bit_field(distance, 23, 1) ^ sign ^ 1U;
    const std::uint64_t j2 = bit_field(distance, 22, 1) ^ sign ^ 1U;
    return static_cast<std::uint32_t>(sign << 26U | bit_field(distance, 12, 10) << 16U | j1 << 13U |
                                      j2 << 11U | bit_field(distance, 1, 11));
  }
  static void set_bits(std::span<std::uint8_t> code, std::uint64_t bits) {
    const std::uint32_t swapped = std::rotl(static_cast<std::uint32_t>(bits), 16);
    store_unsigned(code.first(4), load_unsigned(code.first(4), ByteOrder::little) | swapped,
                   ByteOrder::little);
  }
};

} // namespace

std::unique_ptr<Assembler> make_t32_assembler(const Abi& abi, Address origin) {
  return std::make_unique<T32Assembler>(abi, origin);
}

} // namespace jitrig::arm
