#pragma once

// DWARF numbers. r0-r15 are 0-15, and up to lr they are also the slots.

#include "targets/abi.hpp"

namespace jitrig::arm {

constexpr DwarfRegister ip = 12, sp = 13, lr = 14, pc = 15, s0 = 64, d0 = 256;
constexpr DwarfRegister system_call_register = 7;

constexpr bool is_callee_saved_double(unsigned number) { return number >= 8 && number <= 15; }

std::span<const Abi> abis();

} // namespace jitrig::arm
