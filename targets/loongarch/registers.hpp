#pragma once

#include "targets/abi.hpp"

namespace jitrig::loongarch {

/// The integer registers that have a role in stubs.
enum : DwarfRegister { zero = 0, ra = 1, sp = 3, a0 = 4, a7 = 11, t0 = 12, t8 = 20 };

} // namespace jitrig::loongarch
