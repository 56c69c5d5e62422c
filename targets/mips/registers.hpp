#pragma once

#include "targets/abi.hpp"

namespace jitrig::mips {

/// The integer registers that have a role in stubs.
enum : DwarfRegister { zero = 0, at = 1, v0 = 2, a0 = 4, t9 = 25, sp = 29, ra = 31 };

} // namespace jitrig::mips
