#include "harness/cli/reporter.hpp"

#include "harness/report/html.hpp"
#include "harness/report/json.hpp"
#include "harness/report/junit.hpp"
#include "harness/report/sarif.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/file_writer.hpp"
#include "harness/support/outputs.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

namespace jitrig {
namespace {

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_standard_output(const std::filesystem::path& path) {
  return path == "-" || path == "/dev/stdout";
}

bool is_json_report(std::string_view text) {
  if (text.starts_with(json_report_start())) {
    return true;
  }
  try {
    parse_json_report(text, "");
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool is_junit_report(std::string_view text) {
  return text.substr(0, 256).find("<testsuites name=\"jitrig\"") != std::string_view::npos;
}

bool is_html_report(std::string_view text) {
  return text.starts_with("<!doctype html>") &&
         text.substr(0, 1024).find("<title>jitrig report</title>") != std::string_view::npos;
}

bool is_sarif_report(std::string_view text) {
  return text.starts_with(R"({"version":"2.1.0","runs":[{"tool":{"driver":{"name":"jitrig")");
}

/// Enough to know a report by, unless it has been edited. That of a survey is too large to read.
std::string start_of_file(const std::filesystem::path& path) {
  std::string start(4096, '\0');
  std::ifstream file(path);
  start.resize(static_cast<std::size_t>(file.read(start.data(), std::ssize(start)).gcount()));
  return start;
}

void require_report_place(const std::filesystem::path& path, std::string_view kind,
                          bool (*is_earlier)(std::string_view)) {
  if (path.empty() || is_standard_output(path)) {
    return;
  }
  const std::string failure = fmt::format("cannot write {}", path.string());
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    throw Error(failure + ": it is a folder");
  }
  if (std::filesystem::is_regular_file(path, error) && !is_earlier(start_of_file(path))) {
    require_replaceable(path, kind, is_earlier);
  }
  if (!std::filesystem::exists(path, error) &&
      access((std::filesystem::absolute(path).parent_path() / ".").c_str(), W_OK) != 0) {
    throw_system_error(failure);
  }
}

void remove_old_report(const std::filesystem::path& path) {
  std::error_code error;
  if (!is_standard_output(path) &&
      std::filesystem::is_regular_file(std::filesystem::symlink_status(path, error)) &&
      unlink(path.c_str()) != 0) {
    throw_system_error(fmt::format("cannot write {}", path.string()));
  }
}

void write_report(const Reporter::Report& report, const Overview& overview) {
  if (is_standard_output(report.path)) {
    report.write(overview, [](std::string_view part) {
      if (!part.empty() && std::fwrite(part.data(), 1, part.size(), stdout) != part.size()) {
        throw_system_error("cannot write to standard output");
      }
    });
    return;
  }
  FileWriter file(report.path);
  report.write(overview, [&](std::string_view part) { file.write(part); });
  file.finish();
}

bool deserves_details(const Result& result) {
  return fails_run(result.status) ||
         std::ranges::any_of(result.findings, [](const Finding& one) { return !one.expected; });
}

} // namespace

ConsoleStyle console_style(std::FILE* stream, std::string_view color) {
  ConsoleStyle style;
  const bool is_terminal = isatty(fileno(stream)) != 0;
  style.color = color == "always" ||
                (color == "auto" && is_terminal && environment_value("NO_COLOR").empty() &&
                 environment_value("TERM") != "dumb");
  // A log can scroll sideways, and reads best with every target on one line.
  constexpr std::size_t log_width = 200;
  winsize size{};
  if (!is_terminal) {
    style.width = log_width;
  } else if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    style.width = size.ws_col;
  }
  return style;
}

Option color_option(std::string& color) {
  return {.names = "--color",
          .value = &color,
          .value_name = "WHEN",
          .help = "Colour the output",
          .choices = {"auto", "always", "never"}};
}

Option min_coverage_option(CoverageGates& gates) {
  return {"--min-coverage", &gates.coverage, "PERCENT",
          "Fail if less of the chosen code was checked"};
}

Option min_proved_option(CoverageGates& gates) {
  return {"--min-proved", &gates.proved, "PERCENT",
          "Fail if fewer of the instructions that ran got a verdict"};
}

Reporter::Reporter(std::FILE* console)
    : console_(console),
      reports_{{"--json", "Write the JSON report; - is standard output", "a JSON report",
                is_json_report, write_json_report},
               {"--junit", "Write a JUnit report", "a JUnit report", is_junit_report,
                [this](const Overview& overview, const ReportSink& sink) {
                  write_junit_report(overview.results, strict_, sink);
                }},
               {"--html", "Write a self-contained HTML report", "an HTML report", is_html_report,
                [this](const Overview& overview, const ReportSink& sink) {
                  write_html_report(overview, strict_, sink);
                }},
               {"--sarif", "Write a SARIF report, for code review", "a SARIF report",
                is_sarif_report, [](const Overview& overview, const ReportSink& sink) {
                  write_sarif_report(overview.results, sink);
                }}} {}

std::vector<Option> Reporter::with_options(std::vector<Option> options) {
  for (Report& report : reports_) {
    options.push_back({report.option, &report.path, "FILE", report.help});
  }
  options.insert(
      options.end(),
      {{"--strict", &strict_, "", "Make UNSUPPORTED fail too"},
       {"-v,--verbose", &style_.verbose, "", "Show every detail of every result"},
       color_option(color_),
       {"--host-name", &host_, "NAME", "Name this machine in the reports, for merging them"},
       {"--trace", &trace_, "FLAGS", "Trace the unwinder, a letter a category; ? lists them"}});
  return options;
}

bool Reporter::begin() {
  if (!set_tracing(trace_.empty() ? environment_value("JITRIG_TRACE") : trace_)) {
    std::fputs(trace_help().c_str(), stdout);
    return false;
  }
  for (auto one = reports_.begin(); one != reports_.end(); ++one) {
    const auto collides = [&](const Report& other) {
      return one->path == other.path ? !other.path.empty() : is_same_file(one->path, other.path);
    };
    if (one->path != "/dev/null" && std::any_of(one + 1, reports_.end(), collides)) {
      throw Error(fmt::format("two reports cannot both go to {}", one->path.string()));
    }
  }
  for (const Report& report : reports_) {
    require_report_place(report.path, report.kind, report.is_earlier);
  }
  console_ = takes_standard_output() ? stderr : console_;
  const bool verbose = style_.verbose;
  style_ = console_style(console_, color_);
  style_.verbose = verbose;
  return true;
}

void Reporter::remove_old_reports() const {
  std::ranges::for_each(reports_, remove_old_report, &Report::path);
}

void Reporter::protect(const std::filesystem::path& path, std::string_view role) const {
  for (const Report& report : reports_) {
    if (is_same_file(report.path, path)) {
      throw Error(fmt::format("a report cannot go to {}, which is {}", report.path.string(), role));
    }
  }
}

bool Reporter::writes_reports() const {
  return !std::ranges::all_of(reports_, [](const Report& report) { return report.path.empty(); });
}

bool Reporter::takes_standard_output() const {
  return std::ranges::any_of(reports_, is_standard_output, &Report::path);
}

bool Reporter::is_terminal() const {
  return isatty(fileno(console_)) != 0 && environment_value("TERM") != "dumb";
}

void Reporter::print(std::string_view text) const {
  std::fwrite(text.data(), 1, text.size(), console_);
  std::fflush(console_);
}

const Overview& Reporter::overview_of(std::span<const Result> results) {
  const bool is_known = overview_ && overview_->results.data() == results.data() &&
                        overview_->results.size() == results.size();
  return is_known ? *overview_ : overview_.emplace(results);
}

void Reporter::show(const Result& result) {
  const Overview& overview = overview_of({&result, 1});
  print(format_faults(overview, style_) + format_notes(result, style_) + format_tally(overview) +
        format_result_line(result, style_) + '\n');
}

void Reporter::summarize(std::span<const Result> results) const {
  const std::vector<std::string> blame = blame_for_failures(results);
  std::string last_faults;
  for (const Result& result : results) {
    if (!style_.verbose && !deserves_details(result)) {
      continue;
    }
    // A fault usually shows alike on both engines, and is worth reading once.
    const std::string faults = format_faults(Overview({&result, 1}), style_);
    const std::string& whose = blame[static_cast<std::size_t>(&result - results.data())];
    const bool repeats = !faults.empty() && faults == last_faults && !style_.verbose;
    const std::string details = (repeats ? "the same as above\n" : faults) +
                                (whose.empty() ? "" : harmless_line(whose) + '\n') +
                                format_notes(result, style_);
    if (!details.empty()) {
      print(fmt::format("\n{}\n{}", format_result_line(result, style_), details));
      last_faults = faults;
    }
  }
  print('\n' + format_matrix(results, style_) + format_disagreements(results, style_) +
        (style_.verbose ? "" : format_unchecked(results)) + format_totals(results, style_));
}

void Reporter::survey(std::span<const Result> results) {
  const Overview& overview = overview_of(results);
  print(format_causes(overview, style_));
  for (const Result& result : results) {
    print(format_suggestions(result, style_));
    if (style_.verbose || (fails_run(result.status) && result.status != Status::fail)) {
      print(format_result_line(result, style_) + '\n' + format_notes(result, style_));
    }
  }
  print(format_disagreements(results, style_) + format_tally(overview) +
        format_totals(results, style_));
}

int Reporter::finish(std::span<Result> results) {
  for (Result& result : results) {
    result.host = host_.empty() ? result.host : host_;
  }
  // The program may have put a file of its own there. That costs only the one report.
  std::vector<std::string> failures;
  for (const Report& report : reports_) {
    try {
      require_report_place(report.path, report.kind, report.is_earlier);
      if (!report.path.empty()) {
        write_report(report, overview_of(results));
      }
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  if (!failures.empty()) {
    throw Error(join(failures, "; "));
  }
  return exit_status_of(results, strict_);
}

} // namespace jitrig
