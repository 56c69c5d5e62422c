#pragma once

// The names of statuses and severities, and what a set of results adds up to.

#include "harness/report/result.hpp"

#include <string_view>

namespace jitrig {

namespace exit_status {
constexpr int held = 0;
constexpr int failed = 1;
constexpr int trouble = 2; ///< An ERROR, bad usage, bad input or a missing tool.
constexpr int nothing_checked = 4;
} // namespace exit_status

/// "PASS", "FAIL" and so on.
std::string_view status_name(Status status);
std::optional<Status> find_status(std::string_view name);
/// "call-site", "async", "object" or "warning".
std::string_view severity_name(Severity severity);
std::optional<Severity> find_severity(std::string_view name);

/// Visits count for nothing if every instruction that ran was left in doubt, unless they
/// have led to a suggestion.
bool has_checked_code(const Result& result);
/// FAIL, XPASS, TIMEOUT or ERROR.
bool fails_run(Status status);
int exit_status_of(std::span<const Result> results, bool strict);

/// "first-trace aarch64 qemu gdb", without the parts that are empty.
std::string cell_name(const Result& result);
/// "GDB" or "LLDB".
std::string debugger_title(const Result& result);
/// Its reason, or else its first failure or unexpected finding. Empty when it has none.
std::string headline(const Result& result);

/// Results of one cell that differ in a single respect, and did not come out the same.
struct Disagreement {
  std::vector<const Result*> results{};
  /// Those with no failure, and no finding that another lacks.
  std::vector<const Result*> right{};
  /// Whether lockstep told them apart, and not only what the scenario expects.
  bool is_by_execution = false;

  /// What may be said of those that are right.
  std::string_view praise() const {
    return is_by_execution ? "matches execution" : "met the scenario";
  }
};

/// Among the debuggers that ran.
std::vector<Disagreement> debugger_disagreements(std::span<const Result> results);
/// For each result, a sentence that says whose fault a debugger's wrong answer is, as far as the
/// other debuggers and the oracle show it. Empty for a result without one.
std::vector<std::string> blame_for_failures(std::span<const Result> results);
/// By status alone, UNSUPPORTED included.
std::vector<Disagreement> host_disagreements(std::span<const Result> results);

} // namespace jitrig
