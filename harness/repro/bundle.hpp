#pragma once

// A folder that shows a scenario's bug with only QEMU and a debugger.

#include "harness/debugger/probe.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig::repro {

struct BundleOptions {
  DebuggerKind debugger = DebuggerKind::gdb;
  DebuggerPrograms programs{};
  std::filesystem::path qemu_directory{};
  std::string version{}; ///< jitrig's own, for the report.
};

struct BundleOutcome {
  std::vector<Finding> findings{}; ///< The oracle's.
  /// Where the debugger disagreed with execution, such as "F+8". Empty when run.sh exits zero.
  std::string place{};
  std::vector<std::string> differences{};
  std::size_t stops = 0;
};

/// Runs the guest under the oracle, and then the bundle itself. When the debugger disagrees, the
/// bundle stops at that place only; otherwise at every instruction of generated code. `directory`
/// must be new, empty or an earlier bundle, and is not touched unless all of that worked.
BundleOutcome write_bundle(const Scenario& scenario, const Target& target,
                           const std::filesystem::path& directory,
                           const BundleOptions& options = {});

} // namespace jitrig::repro
