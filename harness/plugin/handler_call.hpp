#pragma once

// Runs one of the program's functions as a signal's handler, in a throw-away copy of the process.
// So whatever the function does, the program goes on as if it had not run.

#include "harness/plugin/guest_thread.hpp"
#include "targets/target.hpp"

namespace jitrig {

constexpr std::size_t max_walk_length = 256;

struct HandlerCall {
  enum class Kind : std::uint8_t {
    walker,    ///< Gets room for `max_walk_length` addresses, that number, and the context.
    sigaction, ///< Is run only until it gives the kernel its restorer.
  };

  Kind kind = Kind::walker;
  Address function = 0;       ///< As a pointer to it would be.
  std::uintptr_t host_pc = 0; ///< Where the callback for the interrupted instruction returns to.
  std::uint64_t max_blocks = 0;
  const char* debugger_socket = nullptr; ///< With it, the copy waits for GDB, and has no limit.
};

/// What became of a call. The copy writes it, in memory that the two share.
struct HandlerOutcome {
  enum class End : std::uint8_t {
    returned,
    uninterruptible, ///< No signal can be delivered at this instruction.
    killed,
    exited,
    waits,   ///< For a futex.
    spins,   ///< Until something in memory changes.
    endless, ///< It passed `max_blocks` in any other way.
    lost,    ///< The copy could not be made, or stopped making progress.
  };

  End end = End::lost;
  int signal = 0;
  Address address = 0;    ///< Of the fault, or of the futex.
  Address last_block = 0; ///< That ran, or that faulted.
  Address stub = 0;       ///< Where the handler returns to.
  std::uint64_t blocks = 0;
  std::size_t count = 0;
  std::array<Address, max_walk_length> addresses{};
};

/// One process has one, which is used under the lock.
class HandlerCaller {
public:
  HandlerCaller(const Target& target, Decoder& decoder);
  HandlerCaller(const HandlerCaller&) = delete;
  HandlerCaller& operator=(const HandlerCaller&) = delete;
  ~HandlerCaller();

  /// From a callback of the thread's block.
  HandlerOutcome call(GuestThread& thread, const HandlerCall& call);
  /// Before an `exec`, after which the program would hear of a copy's end.
  void await_copies();

private:
  struct Shared;
  class Copy;

  bool await_outcome(pid_t copy, bool has_patience);

  const Target& target_;
  Decoder& decoder_;
  Shared* shared_;
  std::vector<pid_t> copies_; ///< That have given their outcome, and may still be ending.
};

} // namespace jitrig
