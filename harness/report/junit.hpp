#pragma once

#include "harness/report/result.hpp"

namespace jitrig {

/// A suite for each target, and a case for each result. `strict` makes UNSUPPORTED a failure.
std::string junit_report(std::span<const Result> results, bool strict);

} // namespace jitrig
