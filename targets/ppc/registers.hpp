#pragma once

#include "targets/abi.hpp"

namespace jitrig::ppc {

// DWARF numbers. A general register's is its own, and so is its slot.
constexpr DwarfRegister r0 = 0;
constexpr DwarfRegister sp = 1;
constexpr DwarfRegister r3 = 3;
constexpr DwarfRegister r12 = 12;
constexpr DwarfRegister fp = 31;
constexpr DwarfRegister f0 = 32;
constexpr DwarfRegister lr = 65;
constexpr DwarfRegister ctr = 66;
constexpr DwarfRegister cr0 = 68;

constexpr unsigned first_saved = 14; ///< Of both the general and the floating-point registers.

/// The column of the whole condition register, which differs between the ABIs.
inline DwarfRegister condition_register(const Abi& abi) { return *abi.find_register("cr"); }

} // namespace jitrig::ppc
