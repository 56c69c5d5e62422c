#pragma once

#include "harness/check/inbox.hpp"

namespace jitrig {

/// Draws the results of `check_program` from what was sent. `run` has what is true of the whole
/// run: its name, its status, how the program ended, and what went unchecked.
CheckOutcome draw_results(Inbox& inbox, const Result& run, const CheckOptions& options,
                          const CheckExtensions& extensions);

} // namespace jitrig
