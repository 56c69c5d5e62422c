#include "harness/runner/verdict.hpp"

#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig {
namespace {

bool needs_debugger(std::string_view code) {
  return code == "debugger-misread" || code == "wrong-variable" || code == "wrong-inlined-frame";
}

std::string describe_declared(const ExpectedFinding& declared) {
  std::string text = fmt::format("{} in {}", declared.code, declared.function);
  if (declared.severity) {
    text += fmt::format(", {}", severity_name(*declared.severity));
  }
  if (declared.offsets) {
    text += fmt::format(", at [{}]", fmt::join(*declared.offsets, ", "));
  }
  if (declared.registers) {
    text += fmt::format(", of [{}]", join(*declared.registers, ", "));
  }
  return declared.message ? fmt::format("{}: \"{}\"", text, *declared.message) : text;
}

std::string describe_found(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  lines.reserve(findings.size());
  for (const Finding& finding : findings) {
    lines.push_back(describe_declared({.code = finding.code,
                                       .function = finding.function,
                                       .severity = finding.severity,
                                       .offsets = finding.offsets,
                                       .registers = finding.registers,
                                       .message = finding.message}));
  }
  return lines.empty() ? "no finding" : join(lines, "\n");
}

void match_declared_findings(const Plan& plan, const Observations& seen, Result& result) {
  for (const ExpectedFinding& declared : plan.findings) {
    bool found = false;
    for (Finding& finding : result.findings) {
      if (declared.matches(finding)) {
        found = finding.expected = true;
      }
    }
    const bool could_be_found =
        seen.oracle_watched && seen.end &&
        (!needs_debugger(declared.code) || (seen.debugger_drove && !seen.unsupported));
    if (!found && !declared.optional && could_be_found) {
      result.failures.push_back({.place = declared.place,
                                 .what = "finding",
                                 .expected = describe_declared(declared),
                                 .found = describe_found(result.findings)});
    }
  }
}

void check_guest_end(const Plan& plan, const GuestLayout& layout, const GuestEnd& end,
                     Result& result) {
  const bool foreseen = std::ranges::any_of(
      plan.steps, [&](const Step& step) { return step.signal == end.program.signal; });
  if (end.program.exit_status == 0 || foreseen) {
    return;
  }
  std::string found = "the guest " + describe(end);
  if (end.program.exit_status == guest::wrong_result_status) {
    found += ", which means that a call gave another `result`";
  } else if (end.pc != 0) {
    found += " at " + layout.describe(end.pc);
  }
  result.failures.push_back({.what = "the guest's end",
                             .expected = "the guest exits with status 0",
                             .found = found,
                             .disassembly = layout.disassembly_around(end.pc)});
}

/// Empty when nothing failed.
std::string why_failed(const Result& result) {
  if (!result.failures.empty()) {
    const Failure& first = result.failures.front();
    if (first.place.empty()) {
      return first.found;
    }
    if (first.what == "finding") {
      return "a declared finding was not found";
    }
    const std::string witness = first.what == "runtime" ? "the runtime" : debugger_title(result);
    const bool is_brief = (first.expected + first.found).find('\n') == std::string::npos;
    return is_brief ? fmt::format("{} gives {}, where `{}` expects {}", witness, first.found,
                                  first.what, first.expected)
                    : fmt::format("what {} gives is not what `{}` expects", witness, first.what);
  }
  const auto unexpected = std::ranges::find_if(result.findings, [](const Finding& finding) {
    return !finding.expected && finding.severity != Severity::warning;
  });
  return unexpected == result.findings.end()
             ? std::string()
             : fmt::format("{}: {}", unexpected->function, unexpected->message);
}

std::pair<Status, std::string> decide(const Plan& plan, const Observations& seen,
                                      const Result& result) {
  if (const std::string failure = why_failed(result); !failure.empty()) {
    return plan.expected_failure ? std::pair(Status::xfail, *plan.expected_failure)
                                 : std::pair(Status::fail, failure);
  }
  if (!seen.controls_that_held.empty()) {
    return {Status::xpass, join_as_prose(seen.controls_that_held) + " held, but must fail"};
  }
  if (seen.unsupported) {
    return {Status::unsupported, *seen.unsupported};
  }
  const bool whole = seen.oracle_watched && seen.debugger_drove && seen.gaps.empty();
  if (plan.expected_failure) {
    return whole ? std::pair(Status::xpass, "it held, but must fail: " + *plan.expected_failure)
                 : std::pair(Status::unsupported,
                             std::string("nothing failed, but the scenario's expected failure may "
                                         "lie in a check that this cell cannot make"));
  }
  if (!seen.controls_that_failed.empty()) {
    return {Status::xfail, join_as_prose(seen.controls_that_failed) + " failed, as it must"};
  }
  if (!seen.gaps.empty()) {
    return {Status::unsupported, "all else held, but not checked: " + seen.gaps.front()};
  }
  if (!seen.debugger_drove && result.instructions_checked == 0 && result.findings.empty()) {
    return {Status::unsupported, "nothing was checked: no registered code ran"};
  }
  return {Status::pass, ""};
}

} // namespace

std::string describe(const GuestEnd& end) {
  return end.program.exit_status ? fmt::format("exited with status {}", *end.program.exit_status)
                                 : "was killed by " + end.program.signal;
}

void give_verdict(const Plan& plan, const GuestLayout& layout, const Observations& seen,
                  Result& result) {
  result.failures.insert(result.failures.begin(), seen.failures.begin(), seen.failures.end());
  if (seen.end) {
    check_guest_end(plan, layout, *seen.end, result);
  }
  match_declared_findings(plan, seen, result);
  result.unchecked.insert(result.unchecked.end(), seen.gaps.begin(), seen.gaps.end());
  std::tie(result.status, result.reason) = decide(plan, seen, result);
}

} // namespace jitrig
