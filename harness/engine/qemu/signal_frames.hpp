#pragma once

#include "harness/support/machine_state.hpp"

#include <deque>

namespace jitrig {

/// Where one thread's `sigreturn` may take it, found without knowing any kernel's frame layout: the
/// interrupted address is looked for in each new frame, and read back from the same places.
class SignalFrames {
public:
  /// At a handler's first instruction.
  void add(const Abi& abi, Memory& memory, Address stack_pointer, Address interrupted);
  /// Without mode bits. A handler may have changed its frame.
  std::vector<Address> destinations(const Abi& abi, Memory& memory) const;
  /// Whether a system call with this stack pointer comes from the newest handler's return.
  bool is_returning(Address stack_pointer) const;
  /// After a `sigreturn` to `address`.
  void remove_through(const Abi& abi, Memory& memory, Address address);

private:
  struct Frame {
    Address stack_pointer = 0;
    Address interrupted = 0;
    std::vector<Address> places{};

    std::vector<Address> destinations(const Abi& abi, Memory& memory) const;
  };

  std::deque<Frame> frames_;
};

} // namespace jitrig
