#pragma once

#include "harness/debugger/debugger.hpp"
#include "harness/support/process.hpp"

namespace jitrig {

/// GDB with no init files, auto-load or debuginfod, for a driven session or a person's.
ProcessOptions gdb_process(const std::filesystem::path& program, const DebuggerLaunch& launch);

std::unique_ptr<Debugger> start_gdb(const std::filesystem::path& program,
                                    const DebuggerLaunch& launch, Transcript& transcript);

} // namespace jitrig
