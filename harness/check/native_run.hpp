#pragma once

#include "harness/relay/channel.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// Runs the program on this machine's CPU under ptrace, with all that it starts, and sends what the
/// stepping oracle finds. Returns when the last of them has ended.
void run_natively(const ExecCall& program, Channel& channel);

} // namespace jitrig
