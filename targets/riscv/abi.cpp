// RISC-V under Linux: RV32GC with the ilp32d convention, and RV64GC with lp64d.
//
// There are 32 integer registers. zero always reads as 0, a0 onwards carry arguments and the
// result, and a call leaves the return address in ra. s0-s11 survive calls, and so do the doubles
// in fs0-fs11, which are 8 bytes wide on RV32 too. gp and tp belong to the start-up code and the
// thread library: functions leave them alone, and have no rules for them.
//
// s0 doubles as the frame pointer. It holds the CFA itself, so the return address and the caller's
// s0 lie just below it rather than above. There is no red zone.
//
// Calls, jumps and returns are all `jal` or `jalr`, told apart by their registers: writing ra (or
// t0, for the compiler's save and restore routines) is a call, and jumping to one is a return.
// Compressed instructions take 2 bytes, so a 4-byte one may start at any even address. The ELF
// header declares them, and GDB reads the floating-point convention from it too.
//
// https://github.com/riscv-non-isa/riscv-elf-psabi-doc

#include "targets/register_table.hpp"

#include <array>

namespace jitrig::riscv {
namespace {

constexpr std::uint16_t em_riscv = 243;
constexpr std::uint32_t ef_compressed = 0x1;
constexpr std::uint32_t ef_double_float = 0x4;
constexpr DwarfRegister vlenb = 4096 + 0xc22; // Control registers follow 4096.

Abi make_riscv_abi(std::string name, std::vector<std::string> aliases, std::uint8_t word) {
  Abi abi{.name = std::move(name),
          .aliases = std::move(aliases),
          .address_size = word,
          .elf_machine = em_riscv,
          .elf_flags = ef_compressed | ef_double_float,
          .instruction_alignment = 2,
          .stack_pointer = 2,
          .result_register = 10,
          .argument_registers = {10, 11, 12, 13},
          .frame_pointer = 8,
          .return_column = 1,
          .link_register = 1,
          .frame_chain =
              FrameChain{.head = 8, .next_offset = -2 * word, .return_address_offset = -word}};
  const std::uint64_t saved = register_range(8, 9) | register_range(18, 27);
  add_bank_of_32(abi, {.names = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 "
                                "a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6",
                       .prefix = "x",
                       .size = word,
                       .callee_saved = saved});
  abi.registers[8].aliases.emplace_back("fp");
  add_bank_of_32(abi, {.names = "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 "
                                "fa6 fa7 fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 "
                                "ft8 ft9 ft10 ft11",
                       .prefix = "f",
                       .first_dwarf = 32,
                       .size = 8,
                       .kind = RegisterClass::floating,
                       .callee_saved = saved,
                       .read = saved});
  // Only functions with the vector convention preserve these.
  add_bank_of_32(abi, {.prefix = "v",
                       .first_dwarf = 96,
                       .callee_saved = register_range(1, 7) | register_range(24, 31),
                       .read = 0});
  for (const OtherRegister& reg : abi.other_registers) {
    if (reg.callee_saved && reg.dwarf >= 96) {
      abi.saved_vectors.push_back({reg.dwarf, reg.dwarf});
    }
  }
  abi.saves_vectors_on_request = true;
  // A frame that holds vectors has a CFA in terms of their length in bytes.
  abi.registers.push_back(
      {.name = "vlenb", .dwarf = vlenb, .size = word, .kind = RegisterClass::special});
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{make_riscv_abi("riscv32", {"rv32", "riscv32gc"}, 4),
                               make_riscv_abi("riscv64", {"rv64", "riscv64gc"}, 8)};
  return list;
}

} // namespace jitrig::riscv
