#pragma once

// DWARF numbers. x0-x30 are 0-30, and up to sp they are also the slots.

#include "targets/abi.hpp"

namespace jitrig::aarch64 {

constexpr DwarfRegister fp = 29, lr = 30, sp = 31, pc = 32, vg = 46, v0 = 64;
constexpr DwarfRegister system_call_register = 8;

constexpr bool is_callee_saved_vector(unsigned number) { return number >= 8 && number <= 15; }

std::span<const Abi> abis();

} // namespace jitrig::aarch64
