#pragma once

#include "harness/check/check.hpp"
#include "harness/debugger/probe.hpp"

namespace jitrig {

/// Has the debugger give its callers, and their registers, at each sample. `commands` are the
/// user's. Throws `Error` when the debugger is not installed.
std::unique_ptr<CheckExtension> make_lockstep(DebuggerKind kind, const DebuggerPrograms& programs,
                                              std::vector<std::string> commands);

} // namespace jitrig
