#pragma once

#include "harness/plugin/qemu/bridge.h"
#include "harness/support/machine_state.hpp"

namespace jitrig {

/// The bridge reaches into QEMU, so a build from another source could misread it in silence. This
/// holds what it reads of the first thread to what QEMU's loader says. Throws `Error` if they
/// differ.
void require_fit(const Abi& abi, const jitrig_fit& fit, Machine& first_thread);

} // namespace jitrig
