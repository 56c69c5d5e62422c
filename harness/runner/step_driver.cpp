#include "harness/runner/step_driver.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

bool starts_detached(const Plan& plan) {
  const auto first = std::ranges::find_if(plan.steps, [](const Step& step) {
    return step.command == DebuggerCommand::attach || step.command == DebuggerCommand::detach;
  });
  return first != plan.steps.end() && first->command == DebuggerCommand::attach;
}

Motion motion_of(DebuggerCommand command) {
  switch (command) {
  case DebuggerCommand::step:
    return Motion::step_into;
  case DebuggerCommand::next:
    return Motion::step_over;
  case DebuggerCommand::stepi:
    return Motion::step_instruction;
  case DebuggerCommand::finish:
    return Motion::finish;
  default:
    return Motion::run;
  }
}

} // namespace

void StepDriver::run() {
  if (!starts_detached(plan_)) {
    attach();
  }
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    if (!take_step(index)) {
      return;
    }
  }
  if (attached_ && !seen_.end) {
    delete_breakpoints();
    clear_checkpoint();
    action_end_.reset();
    while (!seen_.end) {
      move(Motion::run, false);
    }
  }
}

bool StepDriver::take_step(std::size_t index) {
  const Step& step = plan_.steps[index];
  const bool needs_debugger = has_expectations(step) || !step.guest_action;
  if (needs_debugger && attached_ == (step.command == DebuggerCommand::attach)) {
    throw Error(
        fmt::format("{}: the debugger is {} attached", step.place, attached_ ? "already" : "not"));
  }
  try {
    check(step, perform(index));
  } catch (const Refusal& refusal) {
    // The engine's own failure, if there is one, says more than the debugger's complaint.
    stage_.dismiss_debugger();
    fail(step, "the step's action", {"that the debugger does it", refusal.what()});
  }
  return seen_.failures.empty();
}

StepOutcome StepDriver::perform(std::size_t index) {
  const Step& step = plan_.steps[index];
  if (step.signal) {
    debugger_.stop_at_signal(*step.signal);
  }
  if (step.guest_action) {
    return perform_guest_action(index);
  }
  return step.command ? perform_command(step) : add_breakpoints(step);
}

StepOutcome StepDriver::perform_guest_action(std::size_t index) {
  const Step& step = plan_.steps[index];
  finish_action();
  if (seen_.end) {
    fail(step, "the step's action", {"a running guest", "the guest " + describe(*seen_.end)});
    return {.ran = true};
  }
  layout_.begin_action(*step.guest_action);
  action_end_ = layout_.abi().without_mode(layout_.guest().actions.at(*step.guest_action).done);
  if (!attached_) {
    finish_action();
    return {.ran = true};
  }
  const std::optional<DebuggerStop> stop = move(Motion::run, step.signal.has_value());
  if (stop && !stop->is_final() && !expects_stop(step)) {
    fail(step, "stop", {"no stop", describe_stop(*stop)});
  }
  return {.stop = stop, .ran = true};
}

StepOutcome StepDriver::perform_command(const Step& step) {
  switch (*step.command) {
  case DebuggerCommand::attach:
    attach();
    return {};
  case DebuggerCommand::detach:
    clear_checkpoint();
    debugger_.detach();
    stage_.await_departure();
    attached_ = false;
    return {};
  case DebuggerCommand::delete_breakpoints:
    delete_breakpoints();
    return {};
  default:
    return {.stop = move(motion_of(*step.command), step.signal.has_value()), .ran = true};
  }
}

StepOutcome StepDriver::add_breakpoints(const Step& step) {
  StepOutcome outcome;
  for (const std::string& text : step.breakpoints) {
    const auto line = parse_source_line(text);
    const bool is_line = line && layout_.guest().find_function(text) == nullptr;
    outcome.breakpoints.push_back(debugger_.add_breakpoint(is_line ? Location(*line) : text));
  }
  for (const std::string& position : step.address_breakpoints) {
    Address address = 0;
    try {
      address = layout_.address_of(position);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", step.place, error.what()));
    }
    outcome.breakpoints.push_back(debugger_.add_breakpoint(address));
  }
  breakpoints_.insert(breakpoints_.end(), outcome.breakpoints.begin(), outcome.breakpoints.end());
  return outcome;
}

void StepDriver::check(const Step& step, const StepOutcome& outcome) {
  if (outcome.stop && outcome.stop->reason == DebuggerStop::Reason::signal && !step.signal &&
      seen_.failures.empty()) {
    fail(step, "stop", {step.stop.value_or("no signal"), describe_stop(*outcome.stop)});
  }
  if (!seen_.failures.empty()) {
    return;
  }
  for (const Expectation& expectation :
       expectations_of(step, outcome, debugger_, stage_, layout_)) {
    std::optional<Difference> mismatch;
    try {
      mismatch = expectation.check();
    } catch (const Refusal& refusal) {
      mismatch = Difference{"an answer", refusal.what()};
    } catch (const Unsupported& gap) {
      seen_.gaps.push_back(fmt::format("`{}` at {}: {}", expectation.key, step.place, gap.what()));
      continue;
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", step.place, error.what()));
    }
    const std::string check = fmt::format("`{}` at {}", expectation.key, step.place);
    if (step.fails != expectation.key) {
      if (mismatch) {
        fail(step, expectation.key, *mismatch);
      }
    } else if (!mismatch) {
      seen_.controls_that_held.push_back(check);
    } else if (mismatch->found.find(step.found.value_or("")) == std::string::npos) {
      fail(step, expectation.key,
           {fmt::format("a failure that finds \"{}\"", *step.found), mismatch->found});
    } else {
      seen_.controls_that_failed.push_back(fmt::format("`{}`", expectation.key));
    }
  }
}

void StepDriver::fail(const Step& step, const std::string& what, const Difference& mismatch) {
  seen_.failures.push_back(
      {step.place, what, mismatch.expected, mismatch.found, layout_.disassembly_around(pc_)});
}

void StepDriver::attach() {
  debugger_.attach(stage_.admit_debugger());
  attached_ = true;
  const auto require = [this](bool needed, DebuggerFeature feature) {
    if (const auto reason = needed ? debugger_.why_lacking(feature) : std::nullopt) {
      throw Unsupported(*reason);
    }
  };
  require(plan_needs(plan_, Capability::signed_return_addresses),
          DebuggerFeature::signed_return_addresses);
  require(layout_.guest().uses_signals &&
              std::ranges::count(layout_.guest().functions, guest::Role::signal_return,
                                 &guest::BuiltFunction::role) == 0,
          DebuggerFeature::bare_signal_trampolines);
}

void StepDriver::delete_breakpoints() {
  for (const Breakpoint& breakpoint : std::exchange(breakpoints_, {})) {
    debugger_.remove_breakpoint(breakpoint);
  }
}

std::optional<DebuggerStop> StepDriver::move(Motion motion, bool wants_signal) {
  if (action_end_ && !checkpoint_) {
    checkpoint_ = debugger_.add_breakpoint(*action_end_);
  }
  DebuggerStop stop;
  do {
    stop = motion == Motion::run && plan_.lockstep ? lockstep_.run(pc_) : debugger_.resume(motion);
    if (stop.is_final()) {
      const bool exited = stop.reason == DebuggerStop::Reason::exited;
      seen_.end = GuestEnd{
          .program = {.exit_status = exited ? std::optional(stop.exit_status) : std::nullopt,
                      .signal = stop.signal},
          .pc = exited ? 0 : pc_};
      return stop;
    }
    pc_ = layout_.abi().wrap(layout_.abi().without_mode(stop.pc));
    // The guest's own signal stops it only because an earlier step asked to see one.
  } while (motion == Motion::run && !wants_signal && stop.signal == "SIGALRM");
  if (pc_ == action_end_) {
    action_end_.reset();
    clear_checkpoint();
    if (motion == Motion::run) {
      return std::nullopt;
    }
  }
  return stop;
}

void StepDriver::finish_action() {
  if (!attached_ && action_end_ && !seen_.end) {
    pc_ = *std::exchange(action_end_, std::nullopt);
    seen_.end = stage_.run_alone(pc_);
  }
  while (action_end_ && !seen_.end) {
    move(Motion::run, false);
  }
}

void StepDriver::clear_checkpoint() {
  if (checkpoint_) {
    debugger_.remove_breakpoint(*std::exchange(checkpoint_, std::nullopt));
  }
}

std::string StepDriver::describe_stop(const DebuggerStop& stop) const {
  return fmt::format("{} at {}", stop.signal.empty() ? "a breakpoint" : stop.signal,
                     layout_.describe(stop.pc));
}

} // namespace jitrig
