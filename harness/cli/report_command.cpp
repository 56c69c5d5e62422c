#include "harness/cli/reporter.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/files.hpp"

#include <algorithm>
#include <iterator>

namespace jitrig {
namespace {

class ReportCommand final : public Command {
public:
  std::string summary() const override {
    return "Merge JSON reports into one table, and into other formats";
  }

  std::vector<Option> options() override {
    return reporter_.with_options({{"FILE", &files_, "FILE", "Reports that --json wrote", true}});
  }

  int run() override {
    std::vector<Result> results;
    for (const std::string& file : files_) {
      std::ranges::move(parse_json_report(read_text_file(file), file), std::back_inserter(results));
    }
    reporter_.keep_old_reports(); // One may be among the inputs.
    if (!reporter_.begin()) {
      return exit_status::held;
    }
    reporter_.summarize(results);
    return reporter_.finish(results);
  }

private:
  std::vector<std::string> files_;
  Reporter reporter_;
};

} // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

} // namespace jitrig
