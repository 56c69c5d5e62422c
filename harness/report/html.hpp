#pragma once

#include "harness/report/overview.hpp"

namespace jitrig {

/// One page that loads nothing else. `strict` makes UNSUPPORTED fail its verdict.
void write_html_report(const Overview& overview, bool strict, const ReportSink& sink);

} // namespace jitrig
