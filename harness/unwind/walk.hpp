#pragma once

#include "harness/unwind/row_evaluator.hpp"

#include <functional>

namespace jitrig {

constexpr std::size_t max_walk_depth = 100'000;

struct Walk {
  std::vector<Frame> frames{}; ///< Innermost first, the starting one included.
  UnwindStop end{};
};

/// Gives the unwinder for the code at an address, or null.
using UnwinderFinder = std::function<Unwinder*(Address)>;

Walk walk_stack(const Abi& abi, const Frame& innermost, Memory& memory, const UnwinderFinder& find,
                std::size_t depth_limit = max_walk_depth);

/// "outermost frame", "no rows" and so on, with the detail after it.
std::string describe(const UnwindStop& stop);

/// Writes the step, context and register categories of the trace for one evaluation.
void trace_evaluation(const Abi& abi, const PreparedRow& row, const FrameAddress& pc,
                      const RegisterSet& registers, const Recovered& recovered);

} // namespace jitrig
