#pragma once

// What a jump, a call or a return meant for the call stack. That is judged where it arrives, since
// only then is it known whether it was taken, what its delay slot did, and where an indirect one
// led.

#include "harness/oracle/calls/activation.hpp"

namespace jitrig {

struct Transfer {
  enum class Kind : std::uint8_t {
    none, ///< Not taken, made only to read the pc, or within a function.
    jump, ///< To another function, which goes on in the same frame.
    call,
    linked_jump, ///< A call made of a jump and a return address that was set by hand.
    /// It will have been a call if `return_address` is returned to.
    possible_call,
    proved_call, ///< The return from one of those.
    tail_call,
    /// A tail call that has moved the return address, to pass more or fewer arguments on the stack.
    moving_tail_call,
    /// A tail call that drops the frames above `depth` too, as a lazy-binding stub's resolver does.
    outer_tail_call,
    plain_return,
    outer_return, ///< The frame at `depth` returns, past those above it.
    landing,      ///< In the frame at `depth`, as after `longjmp` or an exception.
    stack_switch, ///< To a frame that is not on this stack, such as a coroutine's.
  };

  Kind kind = Kind::none;
  std::size_t depth = 0;
  Address return_address = 0;
};

/// Names transfers, and changes nothing.
class TransferClassifier {
public:
  TransferClassifier(const Abi& abi, CallStack& stack);

  Transfer classify(const Site& from, const Site& to, Address sp, Machine& machine) const;

  /// The commonest two, which need no more thought.
  static bool is_plain_call(const Site& from, const Site& to) {
    return from.flow == Flow::call && to.pc != from.after() &&
           (to.starts_function || to.function != from.function);
  }
  static bool is_return_to(const Activation& frame, Address pc, Address sp) {
    /// The most that a callee may pop of its caller's arguments.
    constexpr Address max_popped_arguments = 4096;
    /// After a load of the stack pointer, more than this is another stack.
    constexpr Address max_popped_after_load = 128;
    return frame.return_address == pc && frame.has_truth() &&
           sp - frame.caller_sp <= (frame.sp_before_switch == 0 ? max_popped_arguments
                                    : frame.is_away             ? 0
                                                                : max_popped_after_load);
  }

  /// The depth of the frame that would return to here; zero for none.
  std::size_t find_returning_frame(Address pc, Address sp) const;
  /// Where a function that had just been called would return to.
  std::optional<Address> entry_return_address(Slot link, Address sp, Machine& machine) const;

private:
  Transfer after_call(const Site& call, const Site& to, Address sp, Machine& machine) const;
  Transfer after_jump(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  Transfer after_system_call(const Site& call, const Site& to, Address sp, Machine& machine) const;
  Transfer within_frame(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  Transfer out_of_frame(const Site& to, Address sp, Machine& machine) const;
  bool has_moved_return_address(Address sp, Machine& machine) const;
  bool stays_in_frame(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  bool keeps_return_address(const Site& jump, Machine& machine) const;

  const Abi& abi_;
  CallStack& stack_;
  Slot link_;
  Address pushed_;
};

} // namespace jitrig
