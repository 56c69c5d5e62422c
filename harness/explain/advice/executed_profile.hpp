#pragma once

// A function's profile, started from the frame that execution showed on entry. That also covers a
// trace, which runs in its parent's frame.

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"
#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig {

struct ExecutedProfile {
  ExecutedProfile(const Abi& abi, const FunctionRecord& function, assembly::Doubt doubt = {});

  assembly::Profiler profiler;
  FunctionSymbol symbol;
  /// Discarded if it contradicts what execution showed anywhere.
  assembly::Profile profile;
};

/// The static findings on the instructions that never ran.
std::vector<Finding> check_unexecuted_paths(const Abi& abi, const FunctionRecord& function);

} // namespace jitrig
