#pragma once

// Runs one of the program's functions as a signal's handler, in a throw-away copy of the process.
// So whatever the function does, the program goes on as if it had not run.
//
// A copy costs ten times what a walk does. So after its first call it may *run ahead*: it goes on
// with the program up to the next system call, and makes the call again at other instructions.

#include "harness/plugin/guest_thread.hpp"
#include "targets/target.hpp"

#include <semaphore.h>

#include <functional>

namespace jitrig {

constexpr std::size_t max_walk_length = 256;
constexpr std::size_t max_calls_per_copy = 256;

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
  std::size_t calls_ahead = 0;
  /// Asked in the copy, before each instruction that it runs ahead.
  std::function<bool(Address)> wants_call_at{};
};

/// What became of one call.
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
  Address pc = 0;        ///< Of the interrupted instruction, if the copy ran ahead to it.
  std::size_t state = 0; ///< `hash_registers` there.
  int signal = 0;
  Address address = 0;    ///< Of the fault, or of the futex.
  Address last_block = 0; ///< That ran, or that faulted.
  Address stub = 0;       ///< Where the handler returns to.
  std::uint64_t blocks = 0;
  std::size_t count = 0;
  std::array<Address, max_walk_length> addresses{};
};

std::size_t hash_registers(Machine& machine);

/// The memory that a process shares with its copies.
struct CopyReport {
  sem_t is_done{};
  std::uint64_t progress = 0;
  jitrig_restorer restorer{};
  std::size_t translated_count = 0;
  std::size_t outcome_count = 0;
  std::array<HandlerOutcome, max_calls_per_copy> outcomes{};
  std::array<jitrig_block_key, 4096> translated{};
};

/// One process has one, which is used under the lock.
class HandlerCaller {
public:
  HandlerCaller(const Target& target, Decoder& decoder);
  HandlerCaller(const HandlerCaller&) = delete;
  HandlerCaller& operator=(const HandlerCaller&) = delete;
  ~HandlerCaller();

  /// From a callback of the thread's block. Returns the outcome here, and then any further ahead.
  /// They are good until the next call.
  std::span<const HandlerOutcome> call(GuestThread& thread, const HandlerCall& call);
  /// Before an `exec`, after which the program would hear of a copy's end.
  void await_copies();

private:
  bool await_report(pid_t copy, bool has_patience);

  const Target& target_;
  Decoder& decoder_;
  CopyReport* report_;
  std::vector<pid_t> copies_; ///< That have reported, and may still be ending.
};

} // namespace jitrig
