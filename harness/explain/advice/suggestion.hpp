#pragma once

// What a function's table should have said.

#include "harness/explain/advice/trials.hpp"

namespace jitrig {

struct Suggestion {
  std::string text{}; ///< Empty when there is no suggestion.
  std::string why_none{};
};

/// Rows come from the function's profile and from execution. They are written into a debug object,
/// read back, and held by the oracle to every sample before they are returned.
Suggestion suggest_rows(const Abi& abi, const FunctionRecord& function);

} // namespace jitrig
