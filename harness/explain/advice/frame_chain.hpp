#pragma once

#include "harness/explain/cause.hpp"

namespace jitrig {

/// Where a profiler that follows the frame chain goes wrong, in place of the faults of a table.
std::vector<Cause> explain_frame_chain(const Abi& abi, const Symptoms& symptoms);

} // namespace jitrig
