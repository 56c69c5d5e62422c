// How much of the chosen code was checked, in one run or in several.
#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

/// A percentage, rounded down to a tenth; nothing if no code was chosen to be run. Each function
/// weighs its size. An instruction counts if any of the results checked it, in a function of the
/// same target, name and size.
std::optional<double> coverage_of(std::span<const Result> results);

/// Those of all the results, with the largest reason first.
Shares total_shares(std::span<const Result> results);
/// A percentage of the instructions that ran, rounded down likewise; nothing if none did.
std::optional<double> share_with_verdict(std::span<const Result> results);
/// "Of 1,200 instructions that ran, 97.5% proved, ..." and a line for each of the largest reasons.
/// Empty if none ran.
std::vector<std::string> describe_shares(std::span<const Result> results);
/// The same, where their total is known.
std::vector<std::string> describe_shares(const Shares& shares, std::span<const Result> results);

/// The least percentages that pass; zero for any.
struct CoverageGates {
  double coverage = 0;
  double proved = 0;
};

/// Fails those that held, if together they reach less, and returns why; or nothing. For `dump`'s,
/// coverage is the share with a verdict, and only the files that fall short themselves fail.
std::string require_coverage(std::span<Result> results, const CoverageGates& gates);

} // namespace jitrig
