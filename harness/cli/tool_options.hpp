#pragma once

#include "harness/cli/command.hpp"
#include "harness/debugger/probe.hpp"

namespace jitrig {

/// Appends --gdb, --lldb and --qemu-dir.
std::vector<Option> with_tool_options(std::vector<Option> options, DebuggerPrograms& debuggers,
                                      std::filesystem::path& qemu_directory);
/// Throws `Error` for one that the user named and that is not there.
void require_named_tools(const DebuggerPrograms& debuggers,
                         const std::filesystem::path& qemu_directory);

} // namespace jitrig
