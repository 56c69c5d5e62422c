#pragma once

#include "harness/unwind/row_evaluator.hpp"

namespace jitrig {

/// Writes the step, context and register categories of the trace for one evaluation.
void trace_evaluation(const Abi& abi, const PreparedRow& row, const FrameAddress& pc,
                      const RegisterSet& registers, const Recovered& recovered);

} // namespace jitrig
