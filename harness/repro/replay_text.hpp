#pragma once

#include "harness/report/result.hpp"
#include "harness/repro/snapshot.hpp"

namespace jitrig::repro {

constexpr std::uint64_t max_cut_function = std::uint64_t{1} << 18U;

/// A scenario that holds the function's code under `name`, with its FDE's rows as directives, and
/// enters it in the snapshot's state. It runs on for as long as the instructions need only
/// registers, and then meets a trap; a call goes to `quit`. `name` must need no escapes.
/// Throws `Error` for a function that has no FDE or is too large.
std::string write_replay_scenario(const Target& target, const Snapshot& snapshot,
                                  const std::string& name, const std::vector<Finding>& findings);

} // namespace jitrig::repro
