#pragma once

#include "harness/check/check.hpp"
#include "harness/debugger/probe.hpp"

namespace jitrig {

/// Has a real GDB visit the program at a few stops of its one run. GDB confirms that breakpoints by
/// symbol and by line hit in registered code, and shows the backtrace that each finding causes. It
/// only reads: the program runs as it would without it. Throws `Error` when GDB is missing.
std::unique_ptr<CheckExtension> make_gdb_witness(const DebuggerPrograms& programs,
                                                 std::vector<std::string> commands = {});

} // namespace jitrig
