// 32-bit Arm with hard float, in its two instruction sets: arm and thumb.
//
// A call leaves the return address in lr. r4-r11 and d8-d15 survive a call; ip belongs to veneers.
// sp is 8-aligned at calls, and there is no red zone. The frame pointer is r11 in ARM code and r7
// in Thumb code. In ARM code the chain is the one that the kernel's perf walks, which
// `-mapcs-frame` builds: r11 points just above the saved fp, sp and lr. perf walks none in Thumb
// code, where the chain is clang's: r7 addresses a saved r7 and a saved lr.
//
// Bit 0 of a function symbol or a return address selects Thumb. It is never part of a section's,
// an FDE's or a line's address. The program counter is an ordinary register, so a pop or a load can
// return. Nearly any ARM instruction can be conditional, and Thumb's IT makes up to four so.
//
// DWARF numbers d0-d31 from 256, but GCC still describes a saved d8 as its halves s16 and s17, in
// the obsolete range from 64. Most compiled code has no FDEs at all, only .ARM.exidx.
//
// https://github.com/ARM-software/abi-aa/blob/main/aapcs32/aapcs32.rst
// https://github.com/ARM-software/abi-aa/blob/main/aadwarf32/aadwarf32.rst

#include "targets/arm/registers.hpp"

#include <array>

namespace jitrig::arm {
namespace {

void add_integers(Abi& abi) {
  for (DwarfRegister r = 0; r <= ip; ++r) {
    abi.registers.push_back(
        {.name = 'r' + std::to_string(r), .dwarf = r, .size = 4, .callee_saved = r >= 4 && r < ip});
  }
  abi.registers[9].aliases = {"sb"};
  abi.registers[10].aliases = {"sl"};
  abi.registers[11].aliases = {"fp"};
  abi.registers[ip].aliases = {"ip"};
  abi.registers.push_back({.name = "sp", .dwarf = sp, .size = 4, .aliases = {"r13"}});
  abi.registers.push_back({.name = "lr", .dwarf = lr, .size = 4, .aliases = {"r14"}});
  abi.other_registers.push_back({.name = "pc", .dwarf = pc});
}

void add_floats(Abi& abi) {
  for (unsigned d = 0; d < 32; ++d) {
    const std::string name = 'd' + std::to_string(d);
    if (is_callee_saved_double(d)) {
      abi.registers.push_back({.name = name,
                               .dwarf = d0 + d,
                               .size = 8,
                               .kind = RegisterClass::floating,
                               .callee_saved = true});
    } else {
      abi.other_registers.push_back({.name = name, .dwarf = d0 + d});
    }
  }
  for (unsigned s = 0; s < 32; ++s) {
    OtherRegister half{.name = 's' + std::to_string(s), .dwarf = s0 + s};
    if (is_callee_saved_double(s / 2)) {
      half.callee_saved = true;
      half.whole = d0 + s / 2;
      half.size = 4;
      half.shift = static_cast<std::uint8_t>(s % 2 * 32);
      half.bits = low_bits(32) << half.shift;
    }
    abi.other_registers.push_back(half);
  }
}

Abi make_abi(std::string name, std::vector<std::string> aliases, bool thumb) {
  constexpr std::uint32_t eabi_5_hard_float = 0x05000400;
  const DwarfRegister frame_pointer = thumb ? 7 : 11;
  Abi abi{.name = std::move(name),
          .aliases = std::move(aliases),
          .address_size = 4,
          .elf_machine = 40,
          .elf_flags = eabi_5_hard_float,
          .instruction_alignment = static_cast<std::uint8_t>(thumb ? 2 : 4),
          .mode_mask = 1,
          .mode_bits = static_cast<std::uint8_t>(thumb ? 1 : 0),
          .stack_pointer = sp,
          .argument_registers = {0, 1, 2, 3},
          .frame_pointer = frame_pointer,
          .return_column = lr,
          .link_register = lr,
          .stack_alignment = 8,
          .frame_chain = thumb ? FrameChain{.head = frame_pointer, .return_address_offset = 4}
                               : FrameChain{.head = frame_pointer,
                                            .next_offset = -12,
                                            .return_address_offset = -4}};
  add_integers(abi);
  add_floats(abi);
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{
      make_abi("arm", {"arm32", "armhf", "armv7", "armv7a", "armv7l", "aarch32", "a32"}, false),
      make_abi("thumb", {"thumb2", "thumbv7", "thumbv7a", "t32"}, true)};
  return list;
}

} // namespace jitrig::arm
