#include "harness/debugger/debugger.hpp"

#include "harness/debugger/gdb/gdb.hpp"
#include "harness/debugger/lldb/lldb.hpp"

#include <fmt/core.h>

namespace jitrig {

std::string describe(const StackFrame& frame) {
  if (frame.is_signal_trampoline) {
    return "<signal>";
  }
  const std::string name = frame.function.empty() ? "??" : frame.function;
  return frame.source.line == 0
             ? name
             : fmt::format("{} {}:{}", name, frame.source.file, frame.source.line);
}

std::string describe(const std::vector<StackFrame>& backtrace) {
  std::string text;
  for (std::size_t level = 0; level < backtrace.size(); ++level) {
    text += fmt::format("#{} {:#x} {}\n", level, backtrace[level].pc, describe(backtrace[level]));
  }
  return text;
}

std::unique_ptr<Debugger> start_debugger(DebuggerKind kind, const DebuggerLaunch& launch,
                                         Transcript& transcript) {
  const auto start = kind == DebuggerKind::lldb ? start_lldb : start_gdb;
  return start(require_debugger(kind, launch.programs), launch, transcript);
}

} // namespace jitrig
