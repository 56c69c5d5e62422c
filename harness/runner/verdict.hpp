#pragma once

#include "harness/runner/guest_layout.hpp"
#include "harness/runner/stage.hpp"

namespace jitrig {

/// What a cell saw, apart from the oracle's findings.
struct Observations {
  std::vector<Failure> failures{};
  std::vector<std::string> controls_that_failed{};
  std::vector<std::string> controls_that_held{};
  /// Single checks that this cell could not make.
  std::vector<std::string> gaps{};
  /// Why the debugger's part, or more, could not run at all.
  std::optional<std::string> unsupported{};
  std::optional<GuestEnd> end{};

  bool oracle_watched = true;
  bool debugger_drove = false;
};

/// "exited with status 3" or "was killed by SIGSEGV".
std::string describe(const GuestEnd& end);

/// Holds the findings in `result` to the declared ones, and sets the status and its reason.
void give_verdict(const Plan& plan, const GuestLayout& layout, const Observations& seen,
                  Result& result);

} // namespace jitrig
