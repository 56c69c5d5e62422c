#include "harness/cli/gate.hpp"

#include "harness/check/check.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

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

std::string Gate::settle(std::span<Result> results, Baseline::Reach reach, bool is_whole) {
  std::string notes;
  if (updates_ && is_whole) {
    notes = Baseline::update(path_, results, reach);
    baseline_ = Baseline::load(path_);
  } else if (updates_) {
    notes = "The baseline is unchanged, since the run was not a whole one.\n";
  }
  std::vector<Severity> failing;
  for (const std::string& name : fail_on_) {
    if (const std::optional<Severity> severity = find_severity(name)) {
      failing.push_back(*severity);
    }
  }
  std::size_t mended = 0;
  for (Result& result : results) {
    mended += baseline_.apply(result, reach);
    judge(result, failing);
  }
  return is_whole && mended != 0 && !updates_
             ? fmt::format("{} of the baseline did not recur; --update-baseline drops them.\n",
                           counted(mended, "finding"))
             : notes;
}

} // namespace jitrig
