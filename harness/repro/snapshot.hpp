#pragma once

// A frame of a real program at a wrong instruction, and the same frame made ready for a guest.

#include "emitters/guest/program.hpp"
#include "harness/explain/function_record.hpp"
#include "targets/target.hpp"

namespace jitrig::repro {

struct Snapshot : record::Snapshot {
  const FunctionRecord* function = nullptr;
};

struct ReplayState {
  guest::Replay replay{}; ///< Without the function's name.
  guest::MemoryBlock stack{};
};

/// Moves the frame to an address that a guest can map. The caller's registers get values that occur
/// nowhere else, in the places where execution showed them to be: a replay has not seen them being
/// saved, so only their values can tell them apart.
ReplayState make_replay_state(const Target& target, const Snapshot& snapshot);

} // namespace jitrig::repro
