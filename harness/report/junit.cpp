#include "harness/report/junit.hpp"

#include "harness/report/console.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/verdict.hpp"

#include <fmt/core.h>

#include <map>

namespace jitrig {
namespace {

/// The element that says how a case went; empty when it held.
std::string_view outcome_element(Status status, bool strict) {
  if (status == Status::error) {
    return "error";
  }
  if (status == Status::unsupported) {
    return strict ? "failure" : "skipped";
  }
  return fails_run(status) ? "failure" : "";
}

struct Suite {
  std::vector<const Result*> cases{};
  std::map<std::string_view, std::size_t> outcomes{};
  double seconds = 0;

  void count(const Result& result, std::string_view outcome) {
    cases.push_back(&result);
    ++outcomes[outcome];
    seconds += result.seconds;
  }

  /// Those that Jenkins's schema allows on both elements.
  std::string attributes() {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" time="{:.3f}")", cases.size(),
                       outcomes["failure"], outcomes["error"], seconds);
  }
};

std::string test_case(const Result& result, std::string_view suite, std::string_view outcome) {
  std::string xml = fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n",
                                markup_text(suite), markup_text(harmless_line(cell_name(result))),
                                result.seconds);
  const std::string message = markup_text(harmless_line(headline(result)));
  const std::string details = markup_text(format_details(result, {}));
  if (outcome == "skipped") {
    xml += fmt::format("      <skipped message=\"{}\"/>\n", message);
  } else if (!outcome.empty()) {
    xml += fmt::format("      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n", outcome,
                       status_name(result.status), message, details);
  } else if (!details.empty()) {
    xml += fmt::format("      <system-out>{}</system-out>\n", details);
  }
  return xml + "    </testcase>\n";
}

} // namespace

void write_junit_report(std::span<const Result> results, bool strict, const ReportSink& sink) {
  std::map<std::string, Suite> suites;
  Suite all;
  // A report with nothing but skips would look green.
  strict = strict || exit_status_of(results, false) == exit_status::nothing_checked;
  for (const Result& result : results) {
    const std::string name =
        harmless_line("jitrig" + (result.host.empty() ? "" : '.' + result.host) +
                      (result.target.empty() ? "" : '.' + result.target));
    const std::string_view outcome = outcome_element(result.status, strict);
    suites[name].count(result, outcome);
    all.count(result, outcome);
  }
  sink(fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"jitrig\" {}>\n",
                   all.attributes()));
  for (auto& [name, suite] : suites) {
    sink(fmt::format("  <testsuite name=\"{}\" {} skipped=\"{}\">\n", markup_text(name),
                     suite.attributes(), suite.outcomes["skipped"]));
    for (const Result* result : suite.cases) {
      sink(test_case(*result, name, outcome_element(result->status, strict)));
    }
    sink("  </testsuite>\n");
  }
  sink("</testsuites>\n");
}

} // namespace jitrig
