#pragma once

#include "harness/report/overview.hpp"

#include <span>

namespace jitrig {

/// SARIF 2.1.0. Sources within the working folder have relative paths, as code review needs.
void write_sarif_report(std::span<const Result> results, const ReportSink& sink);

} // namespace jitrig
