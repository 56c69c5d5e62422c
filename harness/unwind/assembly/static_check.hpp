#pragma once

// Finds wrong rows by reading the code, which reaches the paths that never ran.

#include "harness/report/result.hpp"
#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig::assembly {

/// Holds the function's declared rows to its profile, at the offsets that `is_wanted` accepts, and
/// only where the profile is certain. Every finding `is_static`.
std::vector<Finding> compare_with_profile(Profiler& profiler, const FunctionSymbol& function,
                                          ByteView code, const Profile& profile,
                                          const std::function<bool(Offset)>& is_wanted);

using OnCompared =
    std::function<void(const FunctionSymbol&, std::size_t instructions, bool is_faulty)>;

/// The same for all of each function that has an FDE and that `is_selected` accepts. `memory`
/// serves the code of NOBITS text. Adds the findings, and says which functions had no profile.
void compare_with_profiles(
    const ObjectFile& object, Memory* memory, const FunctionFilter& is_selected, Result& result,
    const OnCompared& on_compared = [](const FunctionSymbol&, std::size_t, bool) {});

} // namespace jitrig::assembly
