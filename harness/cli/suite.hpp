#pragma once

// From the arguments of `run` to the cells that it runs.

#include "harness/runner/cell.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig {

/// Takes files, "FILE:VARIANT", folders and names of bundled scenarios; nothing means all of the
/// bundled ones. Throws one `Error` with the mistakes of every file.
std::vector<Scenario> load_suite(const std::vector<std::string>& arguments);

struct SuiteSelection {
  /// With no debuggers, each scenario gets GDB, or the first that it allows.
  CellSelection cells{};
  std::vector<std::string> filters{}; ///< Extended regular expressions; one must match the name.
  std::string shard{};                ///< "I/N", from 1.
  std::uint64_t sample = 0;           ///< The most cells of one scenario; zero for all.
};

std::vector<Cell> select_cells(const std::vector<Scenario>& scenarios,
                               const SuiteSelection& selection);

/// "FILE" or "FILE:VARIANT".
std::string scenario_argument(const Scenario& scenario);

/// The cells that may be UNSUPPORTED: a file of glob patterns for cells' names, one a line.
class AllowedGaps {
public:
  explicit AllowedGaps(const std::filesystem::path& file);

  /// Turns an UNSUPPORTED result that no pattern covers into a FAIL.
  void enforce(Result& result) const;

private:
  std::filesystem::path file_;
  std::vector<std::string> patterns_;
};

} // namespace jitrig
