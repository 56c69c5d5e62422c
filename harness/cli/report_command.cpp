#include "harness/check/baseline.hpp"
#include "harness/check/evidence_folder.hpp"
#include "harness/cli/gate.hpp"
#include "harness/cli/reporter.hpp"
#include "harness/report/coverage.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"

#include <algorithm>
#include <fmt/core.h>
#include <iterator>

namespace jitrig {
namespace {

/// With no earlier run, what the baseline does not know is new.
std::vector<Change> new_faults(std::span<const Result> results) {
  std::vector<Result> unexpected(results.begin(), results.end());
  for (Result& result : unexpected) {
    std::erase_if(result.findings, std::mem_fn(&Finding::expected));
  }
  return Baseline::compare({}, unexpected);
}

class ReportCommand final : public Command {
public:
  ReportCommand() {
    reporter_.add({"--markdown", "Write what has changed as a job summary", "a job summary",
                   is_markdown_report, [this](const Overview& overview, const ReportSink& sink) {
                     sink(markdown_report(compares_ ? changes_ : new_faults(overview.results),
                                          overview.results));
                   }});
  }

  std::string summary() const override {
    return "Merge JSON reports into one table and into other formats, or compare two";
  }

  std::vector<Option> options() override {
    return reporter_.with_options(gate_.with_options(
        {{"FILE", &files_, "FILE", "Reports that --json wrote, or one folder of --evidence", true},
         {"--compare", &compares_, "",
          "Say what is new, spreading and mended since the first FILE"},
         min_coverage_option(gates_),
         min_proved_option(gates_)}));
  }

  int run() override {
    if (compares_ && files_.size() < 2) {
      throw Error("--compare takes the old report, and then the new one");
    }
    const auto is_folder = [](const std::string& file) {
      return std::filesystem::is_directory(file);
    };
    if (files_.size() == 1 && is_folder(files_.front())) {
      return judge_evidence(files_.front());
    }
    if (std::ranges::any_of(files_, is_folder)) {
      throw Error(
          "a folder of evidence must be the only FILE: give it --json first, and merge that");
    }
    if (gate_.is_used()) {
      throw Error(
          "--baseline and --fail-on are for a folder of evidence: a report has its verdict");
    }
    std::vector<Result> before;
    std::vector<Result> results;
    for (const std::string& file : files_) {
      const bool is_old = compares_ && &file == &files_.front();
      std::ranges::move(parse_json_report(read_text_file(file), file),
                        std::back_inserter(is_old ? before : results));
    }
    if (compares_) {
      reporter_.protect(files_.front(), "the old report");
    }
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    if (compares_) {
      return compare(before, results);
    }
    const bool is_covered = require_coverage(results, gates_).empty();
    if (is_covered && std::ranges::all_of(results, &std::string::empty, &Result::engine)) {
      reporter_.survey(results); // They are files, which no matrix could hold.
      return reporter_.finish(results);
    }
    reporter_.summarize(results);
    for (const std::string& line : describe_shares(results)) {
      reporter_.print(harmless_line(line) + '\n');
    }
    if (const std::optional<double> coverage = coverage_of(results)) {
      reporter_.print(fmt::format("together, {}% of the chosen code checked\n", *coverage));
    }
    return reporter_.finish(results);
  }

private:
  /// As `check` does its one run.
  int judge_evidence(const std::filesystem::path& folder) {
    gate_.prepare(reporter_);
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    MergedEvidence merged = merge_evidence(folder);
    std::vector<Result>& results = merged.results;
    const bool is_idle = results.front().status == Status::unsupported;
    const std::string notes = gate_.settle(results, merged.reach, merged.is_whole && !is_idle);
    require_coverage(results, gates_);
    for (const Result& result : results) {
      reporter_.show(result);
    }
    reporter_.print(notes);
    const int status = reporter_.finish(results);
    return std::ranges::count(results, Status::unsupported, &Result::status) == std::ssize(results)
               ? exit_status::nothing_checked
               : status;
  }

  int compare(std::span<const Result> before, std::vector<Result>& results) {
    const bool is_covered = require_coverage(results, gates_).empty();
    changes_ = Baseline::compare(before, results);
    reporter_.print(format_changes(changes_, reporter_.style()));
    const int status = reporter_.finish(results);
    // Faults that both runs have do not fail it, but a run that says nothing does.
    return is_worse(changes_) || !is_covered ? exit_status::failed
           : status == exit_status::failed   ? exit_status::held
                                             : status;
  }

  bool compares_ = false;
  std::vector<Change> changes_;
  std::vector<std::string> files_;
  CoverageGates gates_;
  Gate gate_;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

} // namespace jitrig
