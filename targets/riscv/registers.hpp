#pragma once

#include "targets/abi.hpp"

namespace jitrig::riscv {

/// The integer registers that have a role in stubs.
enum : DwarfRegister { zero = 0, ra = 1, sp = 2, t0 = 5, t1 = 6, a0 = 10, a7 = 17 };

} // namespace jitrig::riscv
