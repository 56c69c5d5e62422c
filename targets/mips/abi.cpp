// MIPS under Linux: o32 in both byte orders, and little-endian n64.
//
// There are 32 integer registers. zero always reads as 0, a0 onwards carry arguments, v0 carries
// the result, and a call leaves the return address in ra. s0-s7 and s8, which doubles as the frame
// pointer, survive calls. So does gp in n64; in o32 the caller reloads it. Position-independent
// code expects its own address in t9. The frame pointer marks the bottom of the fixed frame and
// heads no chain, so a profiler cannot follow it. An o32 caller leaves 16 bytes at the bottom of
// its frame, where the callee may store its register arguments.
//
// The instruction after a branch, in its delay slot, runs before the branch takes effect. A call
// therefore returns 8 bytes past itself, and compilers pop the frame after the `jr ra`.
//
// o32 preserves the doubles in f20, f22 ... f30. A double fills an even and an odd 32-bit register
// when the processor's FR bit is clear, and one 64-bit register when it is set. GCC and clang
// describe both modes alike: the even DWARF number locates the low word, and the odd one the high
// word, which comes first in big-endian memory. With FR set, the odd register is unrelated to that
// word and QEMU cannot show it, so only the low words are read. n64 preserves all of f24-f31.
//
// https://refspecs.linuxfoundation.org/elf/mipsabi.pdf

#include "targets/register_table.hpp"

#include <array>

namespace jitrig::mips {
namespace {

constexpr std::uint16_t em_mips = 8;
constexpr std::uint32_t ef_noreorder = 0x1;
constexpr std::uint32_t ef_abi_o32 = 0x1000;
constexpr std::uint32_t ef_arch_32r2 = 0x70000000;
constexpr std::uint32_t ef_arch_64r2 = 0x80000000;

void add_mips_registers(Abi& abi) {
  const bool n64 = abi.address_size == 8;
  const std::uint64_t saved = register_range(16, 23) | register_range(30, 30);
  add_bank_of_32(abi, {.names = n64 ? "zero at v0 v1 a0 a1 a2 a3 a4 a5 a6 a7 t0 t1 t2 t3 "
                                      "s0 s1 s2 s3 s4 s5 s6 s7 t8 t9 k0 k1 gp sp s8 ra"
                                    : "zero at v0 v1 a0 a1 a2 a3 t0 t1 t2 t3 t4 t5 t6 t7 "
                                      "s0 s1 s2 s3 s4 s5 s6 s7 t8 t9 k0 k1 gp sp s8 ra",
                       .prefix = "r",
                       .size = abi.address_size,
                       .callee_saved = n64 ? saved | register_range(28, 28) : saved});
  for (Register& reg : abi.registers) {
    reg.aliases.push_back(std::to_string(reg.dwarf)); // As in `$29`.
  }
  abi.registers[30].aliases.emplace_back("fp");

  constexpr std::uint64_t even = 0x55555555;
  const std::uint64_t saved_floating = register_range(n64 ? 24 : 20, 31);
  add_bank_of_32(abi, {.prefix = "f",
                       .first_dwarf = 32,
                       .size = abi.address_size,
                       .kind = RegisterClass::floating,
                       .callee_saved = saved_floating,
                       .read = n64 ? saved_floating : saved_floating & even});
  abi.other_registers.push_back({.name = "hi", .dwarf = 64});
  abi.other_registers.push_back({.name = "lo", .dwarf = 65});
}

Abi make_mips_abi(std::string name, std::vector<std::string> aliases, std::uint8_t address_size,
                  ByteOrder order) {
  const bool n64 = address_size == 8;
  Abi abi{.name = std::move(name),
          .aliases = std::move(aliases),
          .address_size = address_size,
          .byte_order = order,
          .elf_machine = em_mips,
          .elf_flags = ef_noreorder | (n64 ? ef_arch_64r2 : ef_arch_32r2 | ef_abi_o32),
          .has_delay_slots = true,
          .stack_pointer = 29,
          .result_register = 2,
          .argument_registers = {4, 5, 6, 7},
          .frame_pointer = 30,
          .return_column = 31,
          .link_register = 31,
          .linkage_size = n64 ? 0U : 16U,
          .stack_alignment = n64 ? 16U : 8U,
          .needs_same_value_rules = true};
  add_mips_registers(abi);
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{
      make_mips_abi("mips", {"mipseb", "mips32", "mipsbe"}, 4, ByteOrder::big),
      make_mips_abi("mipsel", {"mipsle", "mips32el"}, 4, ByteOrder::little),
      make_mips_abi("mips64el", {"mips64le"}, 8, ByteOrder::little)};
  return list;
}

} // namespace jitrig::mips
