#pragma once

// A frame of a real program at a wrong instruction, and the same frame made ready for a guest.

#include "emitters/guest/program.hpp"
#include "harness/oracle/row_checker.hpp"

namespace jitrig::repro {

constexpr std::uint64_t max_snapshot_frame = std::uint64_t{1} << 18U;

struct Snapshot {
  const FunctionRecord* function = nullptr;
  std::uint64_t offset = 0;
  View view = View::interrupted;
  Row declared{};
  Row truth{};
  RegisterSet registers{};
  RegisterSet caller{};
  Address caller_sp = 0;
  Address link_value = 0; ///< The return address, as a call leaves it.
  Address stack_address = 0;
  Bytes stack{};
};

/// Nothing without a row, or when the frame is too large or on another stack than its caller's.
std::optional<Snapshot> take_snapshot(const Abi& abi, const Sighting& sighting);

struct ReplayState {
  guest::Replay replay{}; ///< Without the function's name.
  guest::MemoryBlock stack{};
};

/// Moves the frame to an address that a guest can map. The caller's registers get values that occur
/// nowhere else, in the places where execution showed them to be: a replay has not seen them being
/// saved, so only their values can tell them apart.
ReplayState make_replay_state(const Target& target, const Snapshot& snapshot);

} // namespace jitrig::repro
