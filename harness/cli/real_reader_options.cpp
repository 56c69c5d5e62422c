#include "harness/cli/real_reader_options.hpp"

#include "harness/check/debugger_lockstep.hpp"
#include "harness/check/debugger_witness.hpp"
#include "harness/profiler/profiler.hpp"
#include "harness/support/text.hpp"

namespace jitrig {

std::vector<Option> RealReaderOptions::with_options(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{"--walker", &walker_, "FUNCTION", "Run this unwinder of the program's at each instruction"},
       {"--debug-walk", &debugged_walk_, "GLOB",
        "Stop GDB in the first wrong walk at this FUNCTION+OFFSET"},
       {"--debugger",
        &debuggers_,
        "NAME,...",
        "Confirm breakpoints, and show broken backtraces",
        false,
        {"gdb", "lldb", "none"}},
       {"--lockstep", &lockstep_, "", "Compare each debugger's callers at each instruction"},
       {"--debugger-command", &commands_, "TEXT", "Run this in the debugger before its first stop"},
       {"--gdb", &programs_.gdb, "PATH", "The GDB to run"},
       {"--lldb", &programs_.lldb, "PATH", "The LLDB to run"},
       {"--profiler",
        &profiler_,
        "NAME",
        "Have it name and unwind a sample of each instruction",
        false,
        {"perf"}},
       {"--perf", &perf_, "PATH", "The perf to run"}});
  return options;
}

/// One that starts with "gdb:" or "lldb:" is for that debugger alone.
std::vector<std::string> RealReaderOptions::commands_for(DebuggerKind kind) const {
  std::vector<std::string> commands;
  for (const std::string& command : commands_) {
    const std::size_t colon = command.find(':');
    const std::optional<DebuggerKind> addressee =
        colon != std::string::npos ? find_debugger_kind(command.substr(0, colon)) : std::nullopt;
    if (addressee.value_or(kind) == kind) {
      commands.push_back(addressee ? command.substr(colon + 1) : command);
    }
  }
  return commands;
}

void RealReaderOptions::add_extensions(CheckExtensions& extensions) const {
  const auto is_named = [&](DebuggerKind kind) {
    return std::ranges::count(debuggers_, name_of(kind), to_lower) != 0;
  };
  const bool has_gdb = is_named(DebuggerKind::gdb) || (lockstep_ && debuggers_.empty());
  const bool has_lldb = is_named(DebuggerKind::lldb);
  if (has_lldb && !lockstep_) {
    throw Error("--debugger lldb needs --lockstep");
  }
  if (lockstep_ && !has_gdb && !has_lldb) {
    throw Error("--lockstep needs a debugger, not --debugger none");
  }
  if (!commands_.empty() && !has_gdb && !has_lldb && debugged_walk_.empty()) {
    throw Error("--debugger-command needs --debugger, --lockstep or --debug-walk");
  }
  if (!debugged_walk_.empty() && walker_.empty()) {
    throw Error("--debug-walk needs --walker");
  }
  if (!perf_.empty() && profiler_.empty()) {
    throw Error("--perf needs --profiler perf");
  }

  if (!walker_.empty()) {
    extensions.push_back(
        make_walker_host({walker_, debugged_walk_, programs_, commands_for(DebuggerKind::gdb)}));
  }
  if (has_gdb) {
    extensions.push_back(make_gdb_witness(programs_, commands_for(DebuggerKind::gdb)));
  }
  for (const DebuggerKind kind : {DebuggerKind::gdb, DebuggerKind::lldb}) {
    if (lockstep_ && (kind == DebuggerKind::gdb ? has_gdb : has_lldb)) {
      extensions.push_back(make_lockstep(kind, programs_, commands_for(kind)));
    }
  }
  if (!profiler_.empty()) {
    extensions.push_back(make_profiler(perf_));
  }
}

} // namespace jitrig
