#pragma once

#include "targets/target.hpp"

#include <span>

namespace jitrig {

/// Makes the unwind table in the first page of QEMU's vDSO read as the kernel's does. As it comes,
/// a right unwinder goes wrong in any signal's handler: the table has no end, the CFA of a signal's
/// return is not the interrupted stack pointer, and on two CPUs its offsets are wrong.
void mend_vdso(const Target& target, std::span<std::uint8_t> bytes);

} // namespace jitrig
