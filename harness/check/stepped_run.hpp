#pragma once

#include "harness/check/check.hpp"
#include "harness/relay/channel.hpp"
#include "harness/relay/program.hpp"

namespace jitrig {

/// Steps the program in an unmodified QEMU, and sends what the plugin would. It is the work of a
/// child process, which may be killed at any time.
void run_stepped(const ResolvedProgram& program, const CheckOptions& options, Channel& channel);

} // namespace jitrig
