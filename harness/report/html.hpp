#pragma once

#include "harness/report/result.hpp"

namespace jitrig {

/// One page that loads nothing else.
std::string html_report(std::span<const Result> results);

} // namespace jitrig
