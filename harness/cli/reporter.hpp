#pragma once

#include "harness/cli/command.hpp"
#include "harness/report/console.hpp"
#include "harness/report/overview.hpp"

#include <cstdio>
#include <functional>

namespace jitrig {

/// The options and the output that every command with results shares. In `run`:
///
///     if (!reporter_.begin()) { return exit_status::held; }
///     Result result = ...;
///     reporter_.show(result);
///     return reporter_.finish({&result, 1});
///
/// Findings and shares must not change once they have been shown.
class Reporter {
public:
  /// `console` takes the text meant for people, unless a report goes there.
  explicit Reporter(std::FILE* console = stdout);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  /// One format, which an option turns on.
  struct Report {
    std::string option{};
    std::string help{};
    std::string kind{}; ///< Such as "a JUnit report".
    bool (*is_earlier)(std::string_view contents) = nullptr;
    std::function<void(const Overview&, const ReportSink&)> write{};
    std::filesystem::path path{};
  };
  /// A command's own, before `with_options`.
  void add(Report report) { reports_.push_back(std::move(report)); }

  /// Appends the options for reports, the console and tracing.
  std::vector<Option> with_options(std::vector<Option> options);

  /// Call before the work. Turns tracing on, refuses a report that could not be written or
  /// would replace another file. False when the user only asked for the help on tracing, which it
  /// has printed.
  bool begin();
  /// Before `begin`: no report may go to this file, which need not exist yet.
  void protect(const std::filesystem::path& path, std::string_view role) const;
  /// Once nothing more can be refused, so that an old report is never taken for this run's.
  void remove_old_reports() const;
  bool writes_reports() const;
  bool takes_standard_output() const;

  const ConsoleStyle& style() const { return style_; }
  bool is_terminal() const;
  /// Unbuffered. A console that has gone away does not stop the run.
  void print(std::string_view text) const;
  /// Its details, then its line.
  void show(const Result& result);
  /// The details of what failed, the matrix, disagreements and totals.
  void summarize(std::span<const Result> results) const;

  /// For many files: each cause once, the files that could not be read, and totals.
  void survey(std::span<const Result> results);
  /// Writes the reports, and returns the exit status.
  int finish(std::span<Result> results);

private:
  /// That of the last call, if it was about the same results.
  const Overview& overview_of(std::span<const Result> results);

  std::optional<Overview> overview_;
  std::FILE* console_;
  ConsoleStyle style_;
  std::vector<Report> reports_;
  std::string color_ = "auto";
  std::string trace_;
  std::string host_;
  bool strict_ = false;
};

/// For a stream, from "auto", "always" or "never", NO_COLOR and the terminal's width.
ConsoleStyle console_style(std::FILE* stream, std::string_view color);
Option color_option(std::string& color);
Option min_coverage_option(CoverageGates& gates);
Option min_proved_option(CoverageGates& gates);

} // namespace jitrig
