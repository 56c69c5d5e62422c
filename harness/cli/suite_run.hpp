#pragma once

// Runs cells, each in a child process, and shows their progress.

#include "harness/cli/reporter.hpp"
#include "harness/runner/cell.hpp"

namespace jitrig {

struct RunSettings {
  static constexpr double default_timeout = 120;

  CellOptions cell{};
  std::uint64_t jobs = 0; ///< Zero for one on each core.
  double timeout = default_timeout;
  std::filesystem::path artifacts = "jitrig-artifacts";
  std::filesystem::path allowed_gaps{};
};

/// The arguments, after the program's name, that run this cell alone in the same way.
std::vector<std::string> rerun_arguments(const Cell& cell, const RunSettings& settings);

struct SuiteOutcome {
  std::vector<Result> results{}; ///< Of the cells that ended, in their order.
  int stopping_signal = 0;
};

SuiteOutcome run_suite(const std::vector<Cell>& cells, const RunSettings& settings,
                       const Reporter& reporter);

} // namespace jitrig
