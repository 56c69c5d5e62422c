#include "harness/cli/reporter.hpp"

#include "harness/report/html.hpp"
#include "harness/report/json.hpp"
#include "harness/report/junit.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

namespace jitrig {
namespace {

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_standard_output(const std::filesystem::path& path) {
  return path == "-" || path == "/dev/stdout";
}

void prepare_report_file(const std::filesystem::path& path) {
  const std::string failure = fmt::format("cannot write {}", path.string());
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    throw Error(failure + ": it is a folder");
  }
  if (std::filesystem::is_regular_file(std::filesystem::symlink_status(path, error))) {
    if (unlink(path.c_str()) != 0) {
      throw_system_error(failure);
    }
  } else if (!std::filesystem::exists(path, error) &&
             access((std::filesystem::absolute(path).parent_path() / ".").c_str(), W_OK) != 0) {
    throw_system_error(failure);
  }
}

void write_report(const std::filesystem::path& path, std::string_view text) {
  if (!is_standard_output(path)) {
    write_file(path, text);
  } else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    throw_system_error("cannot write to standard output");
  }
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

std::vector<Option> Reporter::with_options(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{"--json", &json_, "FILE", "Write the JSON report; - is standard output"},
       {"--junit", &junit_, "FILE", "Write a JUnit report"},
       {"--html", &html_, "FILE", "Write a self-contained HTML report"},
       {"--strict", &strict_, "", "Make UNSUPPORTED fail too"},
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
  std::set<std::filesystem::path> files;
  for (const auto& path : {json_, junit_, html_}) {
    if (!path.empty() && path != "/dev/null" &&
        !files.insert(std::filesystem::absolute(path).lexically_normal()).second) {
      throw Error(fmt::format("two reports cannot both go to {}", path.string()));
    }
  }
  for (const auto& path : {json_, junit_, html_}) {
    if (is_standard_output(path)) {
      console_ = stderr;
    } else if (!path.empty()) {
      prepare_report_file(path);
    }
  }
  const bool verbose = style_.verbose;
  style_ = console_style(console_, color_);
  style_.verbose = verbose;
  return true;
}

bool Reporter::is_terminal() const {
  return isatty(fileno(console_)) != 0 && environment_value("TERM") != "dumb";
}

void Reporter::print(std::string_view text) const {
  std::fwrite(text.data(), 1, text.size(), console_);
  std::fflush(console_);
}

void Reporter::show(const Result& result) const {
  print(format_details(result, style_) + format_result_line(result, style_) + '\n');
}

void Reporter::summarize(std::span<const Result> results) const {
  std::string last_faults;
  for (const Result& result : results) {
    if (!style_.verbose && !deserves_details(result)) {
      continue;
    }
    // A fault usually shows alike on both engines, and is worth reading once.
    const std::string faults = format_faults(result, style_);
    const bool repeats = !faults.empty() && faults == last_faults && !style_.verbose;
    const std::string details =
        (repeats ? "the same as above\n" : faults) + format_notes(result, style_);
    if (!details.empty()) {
      print(fmt::format("\n{}\n{}", format_result_line(result, style_), details));
      last_faults = faults;
    }
  }
  print('\n' + format_matrix(results, style_) + format_disagreements(results, style_) +
        (style_.verbose ? "" : format_unchecked(results)) + format_totals(results, style_));
}

int Reporter::finish(std::span<const Result> results) const {
  std::vector<Result> named;
  if (!host_.empty()) {
    named.assign(results.begin(), results.end());
    for (Result& result : named) {
      result.host = host_;
    }
    results = named;
  }
  if (!json_.empty()) {
    write_report(json_, json_report(results));
  }
  if (!junit_.empty()) {
    write_report(junit_, junit_report(results, strict_));
  }
  if (!html_.empty()) {
    write_report(html_, html_report(results));
  }
  return exit_status_of(results, strict_);
}

} // namespace jitrig
