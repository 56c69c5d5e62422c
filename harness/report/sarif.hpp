#pragma once

#include "harness/report/result.hpp"

#include <span>

namespace jitrig {

/// SARIF 2.1.0. Sources within the working folder have relative paths, as code review needs.
std::string sarif_report(std::span<const Result> results);

} // namespace jitrig
