#pragma once

#include "harness/debugger/debugger.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// LLDB with no init files, scripts or debuginfod, and with its JIT interface on.
ProcessOptions lldb_process(const std::filesystem::path& program);
/// What `process connect` needs to reach a `SocketAlias`.
std::string lldb_url();

std::unique_ptr<Debugger> start_lldb(const std::filesystem::path& program,
                                     const DebuggerLaunch& launch, Transcript& transcript);

} // namespace jitrig
