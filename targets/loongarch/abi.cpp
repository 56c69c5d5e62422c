// LoongArch under Linux: LA64 with the lp64d convention, always little-endian.
//
// There are 32 integer registers. zero always reads as 0, a0 onwards carry arguments and the
// result, and a call leaves the return address in ra. fp and s0-s8 survive calls, and so do the
// doubles in fs0-fs7. tp belongs to the thread library and r21 to the kernel.
//
// As on RISC-V, fp holds the CFA itself, with the return address and the caller's fp just below
// it. There is no red zone and there are no delay slots, and every instruction takes 4 bytes.
// Floating-point registers have the DWARF numbers 32 to 63, so fs0, which is f24, is 56.
//
// https://github.com/loongson/la-abi-specs

#include "targets/register_table.hpp"

#include <array>

namespace jitrig::loongarch {
namespace {

constexpr std::uint16_t em_loongarch = 258;
constexpr std::uint32_t ef_abi_double_float = 0x3;
constexpr std::uint32_t ef_object_version_1 = 0x40;

Abi make_loongarch_abi() {
  Abi abi{.name = "loongarch64",
          .aliases = {"loong64", "la64"},
          .elf_machine = em_loongarch,
          .elf_flags = ef_abi_double_float | ef_object_version_1,
          .stack_pointer = 3,
          .result_register = 4,
          .argument_registers = {4, 5, 6, 7},
          .frame_pointer = 22,
          .return_column = 1,
          .link_register = 1,
          .frame_chain = FrameChain{.head = 22, .next_offset = -16, .return_address_offset = -8}};
  add_bank_of_32(abi, {.names = "zero ra tp sp a0 a1 a2 a3 a4 a5 a6 a7 t0 t1 t2 t3 "
                                "t4 t5 t6 t7 t8 r21 fp s0 s1 s2 s3 s4 s5 s6 s7 s8",
                       .prefix = "r",
                       .size = 8,
                       .callee_saved = register_range(22, 31)});
  abi.registers[22].aliases.emplace_back("s9");
  add_bank_of_32(abi, {.names = "fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 "
                                "ft8 ft9 ft10 ft11 ft12 ft13 ft14 ft15 "
                                "fs0 fs1 fs2 fs3 fs4 fs5 fs6 fs7",
                       .prefix = "f",
                       .first_dwarf = 32,
                       .size = 8,
                       .kind = RegisterClass::floating,
                       .callee_saved = register_range(24, 31),
                       .read = register_range(24, 31)});
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{make_loongarch_abi()};
  return list;
}

} // namespace jitrig::loongarch
