#pragma once

#include "harness/report/causes.hpp"
#include "harness/report/coverage.hpp"

#include <functional>

namespace jitrig {

/// Results and what they add up to, worked out once for the console and all the reports.
struct Overview {
  /// The results must outlive it, and keep their findings and shares.
  explicit Overview(std::span<const Result> all)
      : results(all), causes(group_by_cause(all)), shares(total_shares(all)),
        coverage(coverage_of(all)) {}

  std::span<const Result> results;
  std::vector<CommonCause> causes;
  Shares shares;
  std::optional<double> coverage;
};

/// Takes a report a part at a time, since that of a survey is too large to hold.
using ReportSink = std::function<void(std::string_view)>;

/// All that `write` gives to its sink.
inline std::string gathered(const std::function<void(const ReportSink&)>& write) {
  std::string text;
  write([&](std::string_view part) { text += part; });
  return text;
}

} // namespace jitrig
