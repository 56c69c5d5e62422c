#pragma once

#include "harness/support/machine_state.hpp"
#include "targets/decoder.hpp"

#include <algorithm>

namespace jitrig {

/// Where the function that starts `room` ends, by its instructions alone: at a jump or a return
/// that no branch of its own passes. `decode` gives the instruction at an address.
template <typename Decode>
Address find_function_end(const Abi& abi, AddressRange room, Decode decode) {
  constexpr Address near = 1024; // A longer jump is taken for a tail call.
  Address at = room.begin;
  for (Address reached = at; at < room.end;) {
    const std::optional<Instruction> instruction = decode(at);
    if (!instruction) {
      // Data may lie between its parts.
      if (reached <= at) {
        break;
      }
      at = reached;
      continue;
    }
    at += instruction->size_with_delay_slot(abi);
    const Address target = abi.without_mode(instruction->target.value_or(0));
    if (instruction->flow == Flow::jump && room.contains(target) &&
        (instruction->conditional || target - at < near)) {
      reached = std::max(reached, target);
    }
    const bool leaves = instruction->flow == Flow::jump || instruction->flow == Flow::ret ||
                        instruction->flow == Flow::trap;
    if (leaves && !instruction->conditional && at > reached) {
      break;
    }
  }
  return std::min(at, room.end);
}

/// The extent of the generated code that is about to run at `pc`, of which nothing is known. It
/// ends where no branch leads on, and at `limit` at the latest.
AddressRange guess_function(const Abi& abi, Decoder& decoder, Address pc, Address limit,
                            Memory& memory);

} // namespace jitrig
