#pragma once

#include "harness/check/inbox.hpp"

namespace jitrig {

/// Draws the results of `check_program` from what was sent. `run` has what is true of the whole
/// run: its name, its status, how the program ended, and what went unchecked.
std::vector<Result> draw_results(std::deque<TargetEvidence>& targets, const Result& run,
                                 const CheckOptions& options, const CheckExtensions& extensions);

} // namespace jitrig
