#include "harness/runner/cell.hpp"

#include "harness/engine/engine.hpp"
#include "harness/runner/step_driver.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace jitrig {
namespace {

bool allows(const std::vector<std::string>& allowed, std::string_view name) {
  return allowed.empty() || std::ranges::find(allowed, name) != allowed.end();
}

class CellRun {
public:
  CellRun(const Cell& cell, const CellOptions& options, Result& result)
      : cell_(cell), options_(options), result_(result),
        guest_(build_guest(*cell.scenario, *cell.target)),
        plan_(*cell.scenario->plan_for(*cell.target)), layout_(plan_, guest_),
        transcript_(options.work_directory / "transcript.txt") {}

  void run() {
    require_stage(cell_, options_, plan_);
    write_guest_files(guest_, options_.work_directory);
    launch_debugger();
    stage_ = start_stage(cell_, options_, plan_, guest_);
    seen_.oracle_watched = !options_.direct;
    try {
      drive_debugger();
      finish_guest();
    } catch (const Error&) {
      // What the oracle saw until then often explains a guest that loops.
      result_.transcript.insert(0, transcript_.text());
      stage_->report(result_);
      throw;
    }
    stage_->report(result_);
    if (driver_ && plan_.lockstep && !seen_.unsupported) {
      driver_->lockstep().report(result_);
    }
    give_verdict(plan_, layout_, seen_, result_);
    if (result_.status != Status::pass || !result_.findings.empty()) {
      result_.transcript.insert(0, transcript_.text());
    }
  }

private:
  /// First, so that it starts up while the engine does.
  void launch_debugger() {
    if (cell_.debugger == DebuggerKind::none) {
      return;
    }
    try {
      debugger_ = start_debugger(cell_.debugger,
                                 {.programs = options_.debuggers,
                                  .guest = options_.work_directory / "guest",
                                  .directory = options_.work_directory},
                                 transcript_);
    } catch (const Unsupported& gap) {
      seen_.unsupported = gap.what();
    }
  }

  void drive_debugger() {
    try {
      if (debugger_) {
        seen_.unsupported = debugger_->why_unsupported(*cell_.target);
      }
      if (debugger_ && !seen_.unsupported) {
        seen_.debugger_drove = true;
        driver_.emplace(plan_, layout_, *stage_, *debugger_, seen_).run();
      }
    } catch (const Unsupported& gap) {
      seen_.unsupported = gap.what();
    } catch (const Error&) {
      // The engine's own failure, if there is one, says more than the debugger's complaint.
      stage_->dismiss_debugger();
      throw;
    }
    stage_->dismiss_debugger();
    note_what_the_debugger_left();
  }

  void note_what_the_debugger_left() {
    const bool compares_callers =
        plan_.lockstep || std::ranges::any_of(plan_.steps, &Step::saved_registers);
    if (seen_.debugger_drove && compares_callers) {
      if (const auto reason = debugger_->why_lacking(DebuggerFeature::all_saved_registers)) {
        result_.unchecked.push_back(
            "floating-point and condition registers that the debugger does not show in a caller: " +
            *reason);
      }
    }
    if (debugger_ && !debugger_->lost_registers.empty()) {
      const std::set<std::string>& lost = debugger_->lost_registers;
      result_.unchecked.push_back(
          fmt::format("the debugger's {} in some callers, where it does not unwind them",
                      join_as_prose({lost.begin(), lost.end()})));
    }
    if ((!seen_.debugger_drove || seen_.unsupported) &&
        (plan_.lockstep || std::ranges::any_of(plan_.steps, has_expectations))) {
      result_.unchecked.emplace_back("the steps' expectations, which need a debugger");
    }
  }

  /// However far the debugger came, the oracle sees the whole run.
  void finish_guest() {
    if (!seen_.end && !options_.direct) {
      seen_.end = stage_->run_alone(std::nullopt);
    }
    if (!seen_.unsupported && plan_needs(plan_, Capability::signed_return_addresses) &&
        !stage_->may_have_signed()) {
      seen_.unsupported = fmt::format("{} signed no return address", cell_.engine);
    }
  }

  const Cell& cell_;
  const CellOptions& options_;
  Result& result_;
  const Guest guest_;
  const Plan& plan_;
  GuestLayout layout_;
  Transcript transcript_;
  Observations seen_;
  std::unique_ptr<Debugger> debugger_;
  std::unique_ptr<Stage> stage_;
  std::optional<StepDriver> driver_;
};

} // namespace

std::vector<Cell> cells_of(const Scenario& scenario, const CellSelection& selection) {
  std::vector<Cell> cells;
  for (const Target* target : selection.targets) {
    const Plan* plan = scenario.plan_for(*target);
    if (plan == nullptr) {
      continue;
    }
    std::vector<DebuggerKind> debuggers = selection.debuggers;
    std::erase_if(debuggers,
                  [&](DebuggerKind kind) { return !allows(plan->debuggers, name_of(kind)); });
    // A scenario for the oracle alone runs whichever debugger was asked for.
    if (debuggers.empty() && allows(plan->debuggers, name_of(DebuggerKind::none))) {
      debuggers = {DebuggerKind::none};
    }
    for (const std::string& engine : selection.engines) {
      for (const DebuggerKind debugger : debuggers) {
        if (allows(plan->engines, engine)) {
          cells.push_back({&scenario, target, engine, debugger});
        }
      }
    }
  }
  return cells;
}

Result empty_result(const Cell& cell) {
  return {.scenario = cell.scenario->name,
          .target = cell.target->abi.name,
          .engine = cell.engine,
          .debugger = std::string(name_of(cell.debugger))};
}

Result run_cell(const Cell& cell, const CellOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  Result result = empty_result(cell);
  const auto end_with = [&](Status status, const std::exception& cause) {
    result.status = status;
    result.reason = cause.what();
  };
  try {
    CellOptions resolved = options;
    std::optional<TemporaryDirectory> own_directory;
    resolved.work_directory = std::filesystem::absolute(
        options.work_directory.empty() ? own_directory.emplace().path() : options.work_directory);
    CellRun(cell, resolved, result).run();
  } catch (const Unsupported& gap) {
    end_with(Status::unsupported, gap);
  } catch (const InstructionLimit& limit) {
    end_with(Status::timeout, limit);
  } catch (const std::bad_alloc&) {
    end_with(Status::error, Error("out of memory"));
  } catch (const std::exception& error) {
    end_with(Status::error, error);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

} // namespace jitrig
