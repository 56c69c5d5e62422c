#pragma once

#include "harness/runner/cell.hpp"

namespace jitrig {

struct InteractiveOptions {
  /// Runs to the first instruction at which the oracle sees a table wrong, before attaching.
  bool first_wrong = false;
  std::vector<std::string> debugger_arguments{};
};

/// Gives the terminal to a debugger that is attached to the cell's guest, and returns its exit
/// status. Throws `Error` or `Unsupported` when there is nothing to attach to.
int debug_cell(const Cell& cell, const CellOptions& options, const InteractiveOptions& interactive);

} // namespace jitrig
