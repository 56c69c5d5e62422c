#pragma once

// A cell is one scenario on one target, engine and debugger.

#include "harness/debugger/probe.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

struct Scenario;

struct Cell {
  const Scenario* scenario = nullptr;
  const Target* target = nullptr;
  std::string engine{}; ///< "unicorn" or "qemu".
  DebuggerKind debugger = DebuggerKind::gdb;
};

struct CellSelection {
  std::vector<const Target*> targets{};
  std::vector<std::string> engines{};
  std::vector<DebuggerKind> debuggers{};
};

struct CellOptions {
  /// Connects the debugger straight to QEMU, where the oracle cannot watch.
  bool direct = false;
  std::string unwinder = "cfi";
  /// A guest that executes more is taken to loop, and the cell is a TIMEOUT.
  std::uint64_t instruction_limit = 4'000'000'000;
  bool suggest = false;
  DebuggerPrograms debuggers{};
  std::filesystem::path qemu_directory{};
  /// An existing folder, which the caller removes. The guest, its objects and transcript.txt are
  /// written there as the cell runs, so they survive a cell that is killed. Empty for a private
  /// one.
  std::filesystem::path work_directory{};
};

/// The selected cells that the scenario is written for. Those that a missing tool rules out are
/// included, and are UNSUPPORTED when they run.
std::vector<Cell> cells_of(const Scenario& scenario, const CellSelection& selection);

/// A result that has only the cell's names filled in.
Result empty_result(const Cell& cell);

/// Runs in this process, with no time limit. Every outcome is a status: it does not throw. The
/// caller fills in `artifacts` and `rerun`.
Result run_cell(const Cell& cell, const CellOptions& options);

} // namespace jitrig
