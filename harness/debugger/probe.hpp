#pragma once

// Which debuggers are installed, and what they can do.

#include "targets/target.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace jitrig {

enum class DebuggerKind : std::uint8_t { none, gdb, lldb };

std::string_view name_of(DebuggerKind kind);
/// As a sentence spells it.
inline std::string title_of(DebuggerKind kind) {
  return kind == DebuggerKind::gdb ? "GDB" : "LLDB";
}
std::optional<DebuggerKind> find_debugger_kind(std::string_view name);

/// Builds to use in place of those on the PATH.
struct DebuggerPrograms {
  std::filesystem::path gdb{};
  std::filesystem::path lldb{};
};

/// The absolute path of the program. Throws `Unsupported` when none is installed, and `Error` when
/// the one in `programs` is missing.
std::filesystem::path require_debugger(DebuggerKind kind, const DebuggerPrograms& programs);

struct DebuggerProbe {
  std::filesystem::path program{}; ///< Empty when it is not installed.
  std::string version{};           ///< Such as "13.1".
  std::string package{};           ///< The Debian package that has it.
  /// One for each target asked about: why it cannot be debugged, or empty when it can.
  std::vector<std::string> gaps{};
};

/// Starts the debugger once, however many targets there are.
DebuggerProbe probe_debugger(DebuggerKind kind, std::span<const Target* const> targets,
                             const DebuggerPrograms& programs = {});

} // namespace jitrig
