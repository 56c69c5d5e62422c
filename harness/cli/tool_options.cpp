#include "harness/cli/tool_options.hpp"

#include "harness/support/error.hpp"

namespace jitrig {

std::vector<Option> with_tool_options(std::vector<Option> options, DebuggerPrograms& debuggers,
                                      std::filesystem::path& qemu_directory) {
  options.insert(options.end(),
                 {{"--gdb", &debuggers.gdb, "PATH", "Use this build of GDB"},
                  {"--lldb", &debuggers.lldb, "PATH", "Use this build of LLDB"},
                  {"--qemu-dir", &qemu_directory, "DIR", "Take qemu-ARCH from this folder"}});
  return options;
}

void require_named_tools(const DebuggerPrograms& debuggers,
                         const std::filesystem::path& qemu_directory) {
  if (!debuggers.gdb.empty()) {
    require_debugger(DebuggerKind::gdb, debuggers);
  }
  if (!debuggers.lldb.empty()) {
    require_debugger(DebuggerKind::lldb, debuggers);
  }
  if (!qemu_directory.empty() && !std::filesystem::is_directory(qemu_directory)) {
    throw Error("--qemu-dir: " + qemu_directory.string() + " is not a folder");
  }
}

} // namespace jitrig
