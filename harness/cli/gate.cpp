#include "harness/cli/gate.hpp"

#include "harness/check/check.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Empty unless they alone fail the run.
std::string advise_on_system_libraries(std::span<const Result> results,
                                       const std::vector<Severity>& failing) {
  std::set<std::string> libraries;
  for (const Result& result : results) {
    for (const Finding& finding : result.findings) {
      if (fails_gate(finding, failing) && !finding.is_in_system_library) {
        return "";
      }
      if (fails_gate(finding, failing)) {
        libraries.insert(printable(finding.producer));
      }
    }
  }
  return libraries.empty() ? ""
                           : fmt::format("Only the system's libraries fail this run: {}. "
                                         "--no-system-libraries leaves them out.\n",
                                         join_first({libraries.begin(), libraries.end()}));
}

} // namespace

std::vector<Option> Gate::with_options(std::vector<Option> options) {
  options.insert(options.end(), {{"--fail-on",
                                  &fail_on_,
                                  "SEVERITY,...",
                                  "The findings that fail the run; all but warnings by default",
                                  false,
                                  {"call-site", "async", "object", "warning", "none"}},
                                 {"--baseline", &path_, "FILE",
                                  "Findings that are known, and do not fail the run"},
                                 {"--update-baseline", &updates_, "",
                                  "Add new findings to the baseline, and drop mended ones"}});
  return options;
}

void Gate::prepare(const Reporter& reporter) {
  reporter.protect(path_, "the baseline");
  if (updates_ && path_.empty()) {
    throw Error("--update-baseline needs --baseline FILE");
  }
  if (!path_.empty()) {
    baseline_ = updates_ ? Baseline::load_if_any(path_) : Baseline::load(path_);
  }
}

std::string Gate::settle(std::span<Result> results, Reach reach, bool is_whole) {
  std::string notes;
  if (updates_ && is_whole) {
    notes = Baseline::update(path_, results, reach);
    baseline_ = Baseline::load(path_);
  } else if (updates_) {
    notes = "The baseline is unchanged, since the run was not a whole one.\n";
  } else if (is_whole) {
    notes = baseline_.describe_stale(results, reach);
  }
  std::vector<Severity> failing;
  for (const std::string& name : fail_on_) {
    if (const std::optional<Severity> severity = find_severity(name)) {
      failing.push_back(*severity);
    }
  }
  baseline_.apply(results);
  for (Result& result : results) {
    judge(result, failing);
  }
  return notes + advise_on_system_libraries(results, failing);
}

} // namespace jitrig
