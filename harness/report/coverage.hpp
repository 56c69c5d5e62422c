// How much of the chosen code was checked, in one run or in several.
#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

/// A percentage, rounded down to a tenth; nothing if no code was chosen to be run. Each function
/// weighs its size. An instruction counts if any of the results checked it, in a function of the
/// same target, name and size.
std::optional<double> coverage_of(std::span<const Result> results);

/// Fails those that held, if together they checked less.
void require_coverage(std::span<Result> results, double percent);

} // namespace jitrig
