#include "targets/arm/assembler.hpp"

#include <bit>

namespace jitrig::arm {
namespace {

class A32Assembler final : public ArmAssembler {
public:
  using ArmAssembler::ArmAssembler;

  void nop() override { put_32(0xe320f000); }
  void illegal_instruction() override { put_32(0xe7f000f0); } // udf #0

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, [](const Abi&, std::span<std::uint8_t> code, Address, Address address) {
      set_bits(code, half_field(address));
      set_bits(code.subspan(4), half_field(address >> 16U));
    });
    move_half(to, 0, false);
    move_half(to, 0, true);
  }

  void branch(Label to) override {
    refer_to(to, patch_branch);
    put_32(0xea000000);
  }

  void call(Address callee) override {
    const Address code = abi().without_mode(callee);
    const std::uint32_t blx = 0xfa000000 | static_cast<std::uint32_t>(code & 2U) << 23U;
    put_32((code == callee ? 0xeb000000 : blx) | branch_field(here(), code));
  }

  void call_register(DwarfRegister callee) override { put_32(0xe12fff30 | number(callee)); }
  void jump_register(DwarfRegister to) override { put_32(0xe12fff10 | number(to)); }

private:
  void move(DwarfRegister to, DwarfRegister from) override {
    put_32(0xe1a00000 | number(to) << 12U | number(from));
  }

  void move_half(DwarfRegister to, std::uint16_t value, bool top) override {
    put_32((top ? 0xe3400000 : 0xe3000000) | number(to) << 12U | half_field(value));
  }

  bool add_immediate(bool subtract, DwarfRegister to, DwarfRegister from,
                     std::uint32_t value) override {
    // The constant must be a byte, rotated right by an even amount.
    for (std::uint32_t rotation = 0; rotation < 16; ++rotation) {
      if (const std::uint32_t byte = std::rotl(value, static_cast<int>(rotation * 2));
          byte < 0x100) {
        put_32((subtract ? 0xe2400000 : 0xe2800000) | operands(to, from) | rotation << 8U | byte);
        return true;
      }
    }
    return false;
  }

  void add_register(bool subtract, DwarfRegister to, DwarfRegister from,
                    DwarfRegister addend) override {
    put_32((subtract ? 0xe0400000 : 0xe0800000) | operands(to, from) | number(addend));
  }

  bool access_word(bool load, DwarfRegister reg, MemoryOperand memory) override {
    if (memory.offset < -0xfff || memory.offset > 0xfff) {
      return false;
    }
    const auto size =
        static_cast<std::uint32_t>(memory.offset < 0 ? -memory.offset : memory.offset);
    put_32((load ? 0xe5100000 : 0xe5000000) | (memory.offset < 0 ? 0 : 1U << 23U) |
           operands(reg, memory.base) | size);
    return true;
  }

  void push_or_pop(bool pop, RegisterSet registers) override {
    if (std::has_single_bit(registers)) {
      const auto reg = static_cast<std::uint32_t>(std::countr_zero(registers));
      put_32((pop ? 0xe49d0004 : 0xe52d0004) | reg << 12U); // ldr or str, with write-back
    } else {
      put_32((pop ? 0xe8bd0000 : 0xe92d0000) | registers);
    }
  }

  void compare_and_branch(DwarfRegister value, std::uint32_t condition, Label to) override {
    put_32(0xe3500000 | number(value) << 16U);
    refer_to(to, patch_branch);
    put_32(condition << 28U | 0x0a000000U);
  }

  void branch_to(Address to) override { put_32(0xea000000 | branch_field(here(), to)); }
  void supervisor_call() override { put_32(0xef000000); }
  void put_32(std::uint32_t instruction) override { emit(instruction, 4, ByteOrder::little); }

  static std::uint32_t operands(DwarfRegister rd, DwarfRegister rn) {
    return number(rn) << 16U | number(rd) << 12U;
  }
  static std::uint32_t half_field(std::uint64_t value) {
    return static_cast<std::uint32_t>(bit_field(value, 12, 4) << 16U | bit_field(value, 0, 12));
  }
  static std::uint32_t branch_field(Address from, Address to) {
    return distance_within(from + 8, to, 26) >> 2U & 0xffffffU;
  }
  static void set_bits(std::span<std::uint8_t> code, std::uint32_t bits) {
    store_unsigned(code.first(4), load_unsigned(code.first(4), ByteOrder::little) | bits,
                   ByteOrder::little);
  }
  static void patch_branch(const Abi& /*abi*/, std::span<std::uint8_t> code, Address from,
                           Address to) {
    set_bits(code, branch_field(from, to));
  }
};

} // namespace

std::unique_ptr<Assembler> make_a32_assembler(const Abi& abi, Address origin) {
  return std::make_unique<A32Assembler>(abi, origin);
}

} // namespace jitrig::arm
