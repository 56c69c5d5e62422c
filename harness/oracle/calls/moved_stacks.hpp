#pragma once

// Go and Erlang copy a stack to a larger place, and go on there. The copy is known by its return
// addresses, which all lie at the same distance from where they were.

#include "harness/oracle/calls/activation.hpp"

namespace jitrig {

/// Of the frame at `depth`, and of its callers on the same stack.
struct StackMove {
  std::size_t depth = 0;
  Address from = 0; ///< The lowest address that was in use.
  Address distance = 0;
};

/// Whether memory bears it out. It needs one frame at least.
bool has_moved(const Abi& abi, const CallStack& stack, StackMove move, Memory& memory);
void move_frames(const Abi& abi, CallStack& stack, StackMove move, Memory& memory);

} // namespace jitrig
