#include "harness/cli/suite_run.hpp"

#include "harness/cli/artifacts.hpp"
#include "harness/cli/child_pool.hpp"
#include "harness/cli/suite.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>
#include <sched.h>

namespace jitrig {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0
             ? static_cast<std::size_t>(CPU_COUNT(&cores))
             : 1;
}

class SuiteRun {
public:
  SuiteRun(const std::vector<Cell>& cells, const RunSettings& settings, const Reporter& reporter)
      : cells_(cells), settings_(settings), reporter_(reporter), results_(cells.size()),
        is_tracing_(traced_categories != 0), is_live_(reporter.is_terminal() && !is_tracing_) {
    if (!settings.allowed_gaps.empty()) {
      allowed_gaps_.emplace(settings.allowed_gaps);
    }
  }

  SuiteOutcome run() {
    // Traces of cells that run together would be mixed.
    const std::size_t default_jobs = is_tracing_ ? 1 : usable_cores();
    SuiteOutcome outcome;
    outcome.stopping_signal = run_in_children(
        {.job_count = cells_.size(),
         .at_once = settings_.jobs != 0 ? settings_.jobs : default_jobs,
         .timeout_seconds = settings_.timeout,
         .shares_standard_error = is_tracing_,
         .work = [this](std::size_t index) { return work(index); },
         .on_end = [this](std::size_t index, const JobEnd& end) { record(index, end); },
         .on_progress = [this](const std::vector<std::size_t>& running) { redraw(running); }});
    print_above_progress("");
    for (std::optional<Result>& result : results_) {
      if (result) {
        outcome.results.push_back(std::move(*result));
      }
    }
    return outcome;
  }

private:
  std::filesystem::path folder_of(std::size_t index) const {
    return scratch_.path() / std::to_string(index);
  }
  std::filesystem::path files_of(std::size_t index) const { return folder_of(index) / "files"; }

  /// In the child.
  std::string work(std::size_t index) const {
    CellOptions options = settings_.cell;
    options.work_directory = files_of(index);
    std::filesystem::create_directories(options.work_directory);
    setenv("TMPDIR", folder_of(index).c_str(), 1);
    const Result result = run_cell(cells_[index], options);
    return json_report({&result, 1});
  }

  Result result_of(std::size_t index, const JobEnd& end) const {
    if (!end.timed_out && end.process.succeeded() && !end.answer.empty()) {
      return parse_json_report(end.answer, "a cell's answer").at(0);
    }
    Result result = empty_result(cells_[index]);
    result.status = end.timed_out ? Status::timeout : Status::error;
    result.reason =
        end.timed_out
            ? fmt::format("it was still running after the limit of {:g} s (--timeout)",
                          settings_.timeout)
            : fmt::format("the cell's process {} before it had a result", end.process.describe());
    if (const std::string_view output = trim(end.output); !output.empty()) {
      result.reason += fmt::format("\n{}", output);
    }
    std::error_code ignored;
    if (const auto file = files_of(index) / "transcript.txt";
        std::filesystem::exists(file, ignored)) {
      result.transcript = read_text_file(file);
    }
    return result;
  }

  void record(std::size_t index, const JobEnd& end) {
    Result result = result_of(index, end);
    result.seconds = end.seconds;
    std::vector<std::string> rerun = rerun_arguments(cells_[index], settings_);
    rerun.insert(rerun.begin(), program_name());
    result.rerun = shell_command(rerun);
    if (fails_run(result.status)) {
      const std::string trouble = keep_artifacts(files_of(index), settings_.artifacts, result);
      if (!trouble.empty()) {
        print_above_progress(fmt::format("cannot keep the files of {}: {}\n",
                                         harmless_line(cell_name(result)), harmless_line(trouble)));
      }
    }
    if (allowed_gaps_) {
      allowed_gaps_->enforce(result);
    }
    std::error_code ignored;
    std::filesystem::remove_all(folder_of(index), ignored);

    ++ended_;
    failed_ += fails_run(result.status) ? 1 : 0;
    const bool held = result.status == Status::pass || result.status == Status::xfail;
    if (!is_live_ || !held || reporter_.style().verbose) {
      print_above_progress(format_result_line(result, reporter_.style()) + '\n');
    }
    results_[index] = std::move(result);
  }

  void print_above_progress(const std::string& text) {
    reporter_.print(progress_.empty() ? text : std::string(erase_line) + text);
    progress_.clear();
  }

  void redraw(const std::vector<std::size_t>& running) {
    if (!is_live_) {
      return;
    }
    std::string line = fmt::format("[{}/{}{}]", ended_, cells_.size(),
                                   failed_ == 0 ? "" : fmt::format(", {} failed", failed_));
    for (const std::size_t index : running) {
      const std::string more = (index == running.front() ? " " : ", ") +
                               harmless_line(cell_name(empty_result(cells_[index])));
      if (line.size() + more.size() >= reporter_.style().width) {
        break;
      }
      line += more;
    }
    if (line != progress_) {
      reporter_.print(std::string(erase_line) + line);
      progress_ = line;
    }
  }

  const std::vector<Cell>& cells_;
  const RunSettings& settings_;
  const Reporter& reporter_;
  std::vector<std::optional<Result>> results_;
  bool is_tracing_;
  bool is_live_;
  std::optional<AllowedGaps> allowed_gaps_;
  TemporaryDirectory scratch_;
  std::size_t ended_ = 0;
  std::size_t failed_ = 0;
  std::string progress_; ///< The line that is on the terminal now.
};

} // namespace

std::vector<std::string> rerun_arguments(const Cell& cell, const RunSettings& settings) {
  const std::string scenario = scenario_argument(*cell.scenario);
  std::vector<std::string> words{
      "run",        scenario.starts_with('-') ? "./" + scenario : scenario,
      "--target",   cell.target->abi.name,
      "--engine",   cell.engine,
      "--debugger", std::string(name_of(cell.debugger))};
  const auto add_changed = [&](const char* option, const std::string& value,
                               const std::string& usual) {
    if (value != usual) {
      words.insert(words.end(), {option, value});
    }
  };
  const RunSettings usual;
  if (settings.cell.direct) {
    words.emplace_back("--direct");
  }
  if (settings.cell.suggest) {
    words.emplace_back("--suggest");
  }
  add_changed("--unwinder", settings.cell.unwinder, usual.cell.unwinder);
  add_changed("--gdb", settings.cell.debuggers.gdb, "");
  add_changed("--lldb", settings.cell.debuggers.lldb, "");
  add_changed("--qemu-dir", settings.cell.qemu_directory, "");
  add_changed("--timeout", fmt::format("{}", settings.timeout), fmt::format("{}", usual.timeout));
  add_changed("--artifacts", settings.artifacts, usual.artifacts);
  add_changed("--allow-unsupported", settings.allowed_gaps, "");
  return words;
}

SuiteOutcome run_suite(const std::vector<Cell>& cells, const RunSettings& settings,
                       const Reporter& reporter) {
  return SuiteRun(cells, settings, reporter).run();
}

} // namespace jitrig
