#include "harness/debugger/debugger.hpp"

#include "harness/debugger/gdb/gdb.hpp"
#include "harness/debugger/lldb/lldb.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

std::optional<RegisterValue> parse_register_value(std::string_view digits) {
  const auto take_word = [&digits] {
    const std::size_t rest = digits.size() - std::min<std::size_t>(digits.size(), 16);
    const auto word = parse_unsigned(digits.substr(rest), 16);
    digits = digits.substr(0, rest);
    return word;
  };
  const auto low = take_word();
  return low ? std::optional(RegisterValue{*low, take_word()}) : std::nullopt;
}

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

void run_commands(Debugger& debugger, const std::vector<std::string>& commands) {
  for (const std::string& command : commands) {
    try {
      debugger.run_command(command);
    } catch (const Refusal& refusal) {
      throw Error(fmt::format("--debugger-command \"{}\" failed: {}", printable(command),
                              trim(refusal.what())));
    }
  }
}

std::unique_ptr<Debugger> start_debugger(DebuggerKind kind, const DebuggerLaunch& launch,
                                         Transcript& transcript) {
  const auto start = kind == DebuggerKind::lldb ? start_lldb : start_gdb;
  return start(require_debugger(kind, launch.programs), launch, transcript);
}

} // namespace jitrig
