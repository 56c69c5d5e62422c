#pragma once

#include "targets/abi.hpp"

namespace jitrig::sparc {

// DWARF numbers. Each is also the register's number in an instruction, and its slot.
constexpr DwarfRegister g0 = 0;
constexpr DwarfRegister g1 = 1;
constexpr DwarfRegister o0 = 8;
constexpr DwarfRegister sp = 14;
constexpr DwarfRegister o7 = 15;
constexpr DwarfRegister l0 = 16;
constexpr DwarfRegister i0 = 24;
constexpr DwarfRegister fp = 30;
constexpr DwarfRegister i7 = 31;

constexpr std::int32_t bias = 2047;

/// The instruction that spills every window but the current one.
constexpr std::uint32_t flushw = 0x81580000;

/// Where a window's local or in register is spilled, from that window's stack pointer.
constexpr std::int32_t spill_offset(DwarfRegister reg) {
  return bias + 8 * static_cast<std::int32_t>(reg - l0);
}

} // namespace jitrig::sparc
