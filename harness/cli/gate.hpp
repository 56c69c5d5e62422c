#pragma once

#include "harness/check/baseline.hpp"
#include "harness/cli/reporter.hpp"

namespace jitrig {

/// Which findings fail a run of `check` or `dump`: --fail-on and the baseline.
class Gate {
public:
  std::vector<Option> with_options(std::vector<Option> options);
  /// Before the work, and before the reporter begins. Throws `Error` for a bad baseline.
  void prepare(const Reporter& reporter);
  /// Whether any of its options was given.
  bool is_used() const { return has_baseline() || updates_ || fail_on_ != Gate().fail_on_; }
  bool has_baseline() const { return !path_.empty(); }
  /// Updates the baseline if that was asked for and the run `is_whole`, and settles each status.
  /// Returns what there is to say of the baseline.
  std::string settle(std::span<Result> results, Reach reach, bool is_whole);

private:
  std::vector<std::string> fail_on_{"call-site", "async", "object"};
  std::filesystem::path path_;
  bool updates_ = false;
  Baseline baseline_;
};

} // namespace jitrig
