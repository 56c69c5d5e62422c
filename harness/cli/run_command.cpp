#include "harness/cli/ctest_listing.hpp"
#include "harness/cli/suite.hpp"
#include "harness/cli/suite_run.hpp"
#include "harness/cli/tool_options.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/unwinders.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

std::vector<std::string> without_repeats(const std::vector<std::string>& words) {
  std::vector<std::string> distinct;
  for (const std::string& word : words) {
    if (std::ranges::count(distinct, word) == 0) {
      distinct.push_back(word);
    }
  }
  return distinct;
}

class RunCommand final : public Command {
public:
  std::string summary() const override {
    return "Run scenarios on each target and engine, under a debugger and the oracle";
  }

  std::vector<Option> options() override {
    return reporter_.with_options(with_tool_options(
        {{"PATH", &paths_, "PATH",
          "Scenario files, folders or bundled names; by default all bundled"},
         {"--target", &targets_, "TARGET,...", "By default, every one"},
         {"--engine", &engines_, "ENGINE,...", "By default, both", false, {"unicorn", "qemu"}},
         {"--debugger", &debuggers_, "NAME,...", "By default, gdb", false, {"gdb", "lldb", "none"}},
         {"--direct", &settings_.cell.direct, "", "Connect the debugger straight to QEMU"},
         {"--unwinder", &settings_.cell.unwinder, "NAME", "What the oracle tests", false,
          unwinder_names()},
         {"--suggest", &settings_.cell.suggest, "",
          "Print corrected directives for faulty or missing tables"},
         {"--filter", &filters_, "REGEX", "Only cells whose name, as --list prints it, matches"},
         {"--shard", &shard_, "I/N", "Only the I-th of N equal parts"},
         {"--sample", &sample_, "N", "At most N cells of each scenario, the same ones every time"},
         {"--list", &lists_, "", "Print the cells, and run none"},
         {"--list-for-ctest", &lists_for_ctest_, "", "Print them as CTest commands"},
         {"-j,--jobs", &settings_.jobs, "N", "Cells at a time; by default, one on each core"},
         {"--timeout", &settings_.timeout, "SECONDS",
          fmt::format("For each cell; by default {:g}, and 0 for none",
                      RunSettings::default_timeout)},
         {"--artifacts", &settings_.artifacts, "DIR",
          "Keep failed cells' files here; by default " + RunSettings{}.artifacts.string()},
         {"--allow-unsupported", &settings_.allowed_gaps, "FILE",
          "Fail each UNSUPPORTED cell that this file does not list"}},
        settings_.cell.debuggers, settings_.cell.qemu_directory));
  }

  int run() override {
    const SuiteSelection wanted = selection();
    if (lists_ || lists_for_ctest_) {
      return list(select_cells(load_suite(paths_), wanted));
    }
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    reporter_.remove_old_reports();
    require_named_tools(settings_.cell.debuggers, settings_.cell.qemu_directory);
    const std::vector<Scenario> scenarios = load_suite(paths_);
    const std::vector<Cell> cells = select_cells(scenarios, wanted);
    print_selection(cells.size());
    SuiteOutcome outcome = run_suite(cells, settings_, reporter_);
    if (outcome.stopping_signal != 0) {
      reporter_.print(fmt::format("\ninterrupted after {} of {}, so no report was written: {}",
                                  outcome.results.size(), counted(cells.size(), "cell"),
                                  format_totals(outcome.results, reporter_.style())));
      throw Interrupted{outcome.stopping_signal};
    }
    reporter_.summarize(outcome.results);
    return reporter_.finish(outcome.results);
  }

private:
  SuiteSelection selection() const {
    CellSelection cells{require_targets(targets_), without_repeats(engines_), {}};
    for (const std::string& name : without_repeats(debuggers_)) {
      cells.debuggers.push_back(*find_debugger_kind(name));
    }
    if (settings_.cell.direct) {
      std::erase(cells.engines, "unicorn");
      if (cells.engines.empty() || std::ranges::count(debuggers_, "none") != 0) {
        throw Error("--direct needs the qemu engine and a debugger");
      }
    }
    return {cells, filters_, shard_, sample_};
  }

  int list(const std::vector<Cell>& cells) const {
    for (const Cell& cell : cells) {
      if (lists_for_ctest_) {
        std::vector<std::string> command = rerun_arguments(cell, settings_);
        command.insert(command.begin(), program_name());
        fmt::print("{}", ctest_declaration(cell, command));
      } else {
        fmt::print("{}\n", harmless_line(cell_name(empty_result(cell))));
      }
    }
    return cells.empty() ? exit_status::nothing_checked : exit_status::held;
  }

  void print_selection(std::size_t count) const {
    std::string line = count == 0 ? "no cell matches" : "running " + counted(count, "cell");
    for (const std::string& filter : filters_) {
      line += ", filter " + shell_quote(filter);
    }
    if (sample_ != 0) {
      line += fmt::format(", at most {} of each scenario", sample_);
    }
    reporter_.print(harmless_line(shard_.empty() ? line : line + ", shard " + shard_) + '\n');
  }

  std::vector<std::string> paths_;
  std::vector<std::string> targets_;
  std::vector<std::string> engines_{"unicorn", "qemu"};
  std::vector<std::string> debuggers_;
  std::vector<std::string> filters_;
  std::string shard_;
  std::uint64_t sample_ = 0;
  bool lists_ = false;
  bool lists_for_ctest_ = false;
  RunSettings settings_;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

} // namespace jitrig
