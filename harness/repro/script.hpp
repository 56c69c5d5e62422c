#pragma once

// What a bundle has its debugger do. It holds no name or other text from a scenario.

#include "harness/debugger/probe.hpp"
#include "harness/repro/recording.hpp"

namespace jitrig::repro {

/// One debugger's words. Those after the preamble are formats.
struct ScriptDialect {
  std::string preamble{};
  std::string_view run_to{};    ///< An address, and how often to pass it first.
  std::string_view note_call{}; ///< Its number.
  std::string begin_stop{};     ///< Its heading. It prints the backtrace.
  /// The stop's number. They print "stop N: ", and then "F + 8 in section" or "Line 2 of".
  std::string_view say_symbol{};
  std::string_view say_line{};
  std::string_view begin_callers{};
  std::string_view to_caller{};    ///< Where it must resume, or zero for anywhere.
  std::string_view compare_call{}; ///< Its number.
  std::string_view end{};          ///< What to print.
};

/// GDB's own language, so that a build without Python can run it.
ScriptDialect gdb_dialect(const Guest& guest);
/// Python, since LLDB's own language has no conditions.
ScriptDialect lldb_dialect(const Guest& guest);

inline std::string script_name(DebuggerKind debugger) {
  return debugger == DebuggerKind::gdb ? "repro.gdb" : "repro.py";
}

struct Script {
  std::string commands{};
  /// Lines that the debugger's output must hold: the function and the source line at each stop.
  std::string expected_output{};
};

/// Each stop prints this and its number, from 1. Each difference prints a line that starts "WRONG".
constexpr std::string_view stop_heading = "== stop ";
constexpr std::string_view script_end = "== end";

/// Stack addresses differ from run to run, so the script itself reads the caller's registers when
/// each call is made. `stops` are in the order of time.
Script write_script(const ScriptDialect& dialect, const Recording& recording,
                    std::span<const Checkpoint> stops);

} // namespace jitrig::repro
