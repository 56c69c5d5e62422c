#pragma once

#include "targets/abi.hpp"

#include <array>

namespace jitrig::s390x {

// DWARF numbers. Each is also the register's slot.
constexpr DwarfRegister r0 = 0;
constexpr DwarfRegister r1 = 1;
constexpr DwarfRegister r2 = 2;
constexpr DwarfRegister fp = 11;
constexpr DwarfRegister link = 14;
constexpr DwarfRegister sp = 15;
constexpr DwarfRegister first_floating = 16;

/// The mask of a branch that is taken on every condition code.
constexpr unsigned always = 15;

/// The area at the bottom of a calling frame, where the callee saves register n at 8n.
constexpr std::int32_t save_area_size = 160;

/// The floating-point registers, in DWARF's order.
constexpr std::array<unsigned, 16> floating_order{0, 2,  4,  6,  1, 3,  5,  7,
                                                  8, 10, 12, 14, 9, 11, 13, 15};

/// The DWARF number of f`n`.
constexpr DwarfRegister floating(unsigned n) {
  return first_floating + (n & 8U) + (n & 1U) * 4 + (n & 7U) / 2;
}

} // namespace jitrig::s390x
