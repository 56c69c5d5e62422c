#pragma once

// The checks that a step makes of a stopped debugger.

#include "harness/runner/guest_layout.hpp"
#include "harness/runner/stage.hpp"

#include <functional>

namespace jitrig {

struct Difference {
  std::string expected{};
  std::string found{};
};

struct Expectation {
  std::string key{}; ///< As the scenario spells it.
  /// Nothing when it holds. Throws `Unsupported` when this cell cannot tell.
  std::function<std::optional<Difference>()> check{};
};

/// How a step's action ended.
struct StepOutcome {
  /// Nothing when the guest ran to the end of its action, or did not run.
  std::optional<DebuggerStop> stop{};
  bool ran = false;
  std::vector<Breakpoint> breakpoints{}; ///< Those that the step added.
};

/// Whether the step describes a stop inside the guest's action.
bool expects_stop(const Step& step);
/// Whether the step expects anything at all.
bool has_expectations(const Step& step);

/// Whether "F", "file:line" or "F file:line" describes the frame.
bool frame_matches(const std::string& pattern, const StackFrame& frame);

/// They refer to the arguments.
std::vector<Expectation> expectations_of(const Step& step, const StepOutcome& outcome,
                                         Debugger& debugger, Stage& stage,
                                         const GuestLayout& layout);

} // namespace jitrig
