#pragma once

#include "harness/runner/expectations.hpp"
#include "harness/runner/lockstep.hpp"
#include "harness/runner/verdict.hpp"

namespace jitrig {

/// Takes a debugger through a scenario's steps. The guest performs its actions by itself, so a
/// breakpoint at the end of the current one keeps the two together.
class StepDriver {
public:
  StepDriver(const Plan& plan, GuestLayout& layout, Stage& stage, Debugger& debugger,
             Observations& seen)
      : plan_(plan), layout_(layout), stage_(stage), debugger_(debugger), seen_(seen),
        lockstep_(debugger, stage, layout) {}

  /// Goes on to the guest's end, or to the first step that fails.
  void run();
  const Lockstep& lockstep() const { return lockstep_; }

private:
  /// False when it failed.
  bool take_step(std::size_t index);
  StepOutcome perform(std::size_t index);
  StepOutcome perform_guest_action(std::size_t index);
  StepOutcome perform_command(const Step& step);
  StepOutcome add_breakpoints(const Step& step);
  void check(const Step& step, const StepOutcome& outcome);
  void fail(const Step& step, const std::string& what, const Difference& mismatch);

  void attach();
  void delete_breakpoints();
  /// Nothing when the guest reaches the end of its action.
  std::optional<DebuggerStop> move(Motion motion, bool wants_signal);
  /// Goes past any stops to the end of the action that is under way.
  void finish_action();
  void clear_checkpoint();
  std::string describe_stop(const DebuggerStop& stop) const;

  const Plan& plan_;
  GuestLayout& layout_;
  Stage& stage_;
  Debugger& debugger_;
  Observations& seen_;
  Lockstep lockstep_;

  bool attached_ = false;
  Address pc_ = 0;
  std::optional<Address> action_end_;
  std::optional<Breakpoint> checkpoint_;
  std::vector<Breakpoint> breakpoints_;
};

} // namespace jitrig
