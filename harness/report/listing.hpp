#pragma once

#include "harness/report/console.hpp"

namespace jitrig {

/// A finding's instructions, each with its declared row beside the true one.
std::string format_listing(const Finding& finding, const ConsoleStyle& style);

} // namespace jitrig
