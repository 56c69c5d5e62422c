#include "harness/cli/reporter.hpp"
#include "harness/report/coverage.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/files.hpp"

#include <algorithm>
#include <fmt/core.h>
#include <iterator>

namespace jitrig {
namespace {

class ReportCommand final : public Command {
public:
  std::string summary() const override {
    return "Merge JSON reports into one table, and into other formats";
  }

  std::vector<Option> options() override {
    return reporter_.with_options({{"FILE", &files_, "FILE", "Reports that --json wrote", true},
                                   min_coverage_option(gates_),
                                   min_proved_option(gates_)});
  }

  int run() override {
    std::vector<Result> results;
    for (const std::string& file : files_) {
      std::ranges::move(parse_json_report(read_text_file(file), file), std::back_inserter(results));
    }

    if (!reporter_.begin()) {
      return exit_status::held;
    }
    require_coverage(results, gates_);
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
  std::vector<std::string> files_;
  CoverageGates gates_;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

} // namespace jitrig
