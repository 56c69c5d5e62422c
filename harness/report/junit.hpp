#pragma once

#include "harness/report/overview.hpp"

namespace jitrig {

/// A suite for each target, and a case for each result. `strict` makes UNSUPPORTED a failure.
void write_junit_report(std::span<const Result> results, bool strict, const ReportSink& sink);

} // namespace jitrig
