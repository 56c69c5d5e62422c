#pragma once

// What a jump, a call or a return meant for the call stack. That is judged where it arrives, since
// only then is it known whether it was taken, what its delay slot did, and where an indirect one
// led.

#include "harness/oracle/calls/activation.hpp"

#include <functional>

namespace jitrig {

struct Transfer {
  enum class Kind : std::uint8_t {
    none, ///< Not taken, made only to read the pc, or within a function.
    jump, ///< To another function, which goes on in the same frame.
    call,
    linked_jump, ///< A call made of a jump and a return address that was set by hand.
    /// It will have been a call if `return_address` is returned to.
    possible_call,
    proved_call, ///< The return from the one of those at `depth` in the frame's list.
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

/// Whether a frame on a parked stack would return to this pc with this stack pointer.
using ParkedTest = std::function<bool(Address pc, Address sp)>;

/// Names transfers, and changes nothing. It asks where the frames that it holds are, and what the
/// program did to the stack pointer, but never how far that has moved.
class TransferClassifier {
public:
  TransferClassifier(const Abi& abi, CallStack& stack, ParkedTest is_parked);

  Transfer classify(const Site& from, const Site& to, Address sp, Machine& machine) const;

  /// The commonest two, which need no more thought.
  static bool is_plain_call(const Site& from, const Site& to) {
    return from.flow == Flow::call && to.pc != from.after() &&
           (to.starts_function || to.instance != from.instance);
  }
  static bool is_exact_return(const Activation& frame, Address pc, Address sp) {
    return frame.return_address == pc && frame.caller_sp == sp && frame.has_truth();
  }

  /// And after those, a jump through a table, which stays in its function.
  static bool is_plain_branch(const Activation& frame, const Site& from, const Site& to,
                              Address sp) {
    return is_plain_jump(frame, from, to) && !to.starts_function && from.instance != nullptr &&
           from.instance == to.instance && sp <= frame.caller_sp;
  }
  /// And one to another function with the stack as it was on entry, as from a PLT.
  template <typename AnyMachine>
  [[gnu::always_inline]] bool is_plain_tail_call(const Activation& frame, const Site& from,
                                                 const Site& to, Address sp,
                                                 AnyMachine& machine) const {
    return is_plain_jump(frame, from, to) && to.starts_function && from.instance != to.instance &&
           sp + pushed_ == frame.caller_sp && !frame.has_loaded_sp &&
           frame.return_address != from.after() &&
           entry_return_address(link_, sp, machine) == frame.return_address;
  }

  /// And one that goes on in a possible call, as all do in code that never calls. It tells nothing
  /// that the first did not.
  template <typename AnyMachine>
  [[gnu::always_inline]] bool repeats_possible_call(const Activation& frame, const Site& from,
                                                    const Site& to, Address sp,
                                                    AnyMachine& machine) const {
    if (link_ != no_slot || frame.possible_calls.empty() || !is_local_jump(frame, from, to)) {
      return false;
    }
    const Activation::PossibleCall& call = frame.possible_calls.back();
    return call.caller_sp == sp + pushed_ && call.caller_sp < frame.caller_sp &&
           call.from->flow != Flow::call && frame.lowest_level <= sp && sp <= frame.highest_level &&
           !frame.has_loaded_sp && !frame.peek().provenance.trusts_stores() &&
           entry_return_address(no_slot, sp, machine) == call.return_address &&
           entry_return_address(no_slot, frame.caller_sp - pushed_, machine) ==
               frame.return_address;
  }

  /// The depth of the frame that would return to here; zero for none.
  std::size_t find_returning_frame(Address pc, Address sp) const;
  /// Where a function that had just been called would return to.
  template <typename AnyMachine>
  [[gnu::always_inline]] std::optional<Address> entry_return_address(Slot link, Address sp,
                                                                     AnyMachine& machine) const {
    std::uint64_t stored = 0;
    if (link != no_slot) {
      stored = machine.value(link);
    } else if (const std::uint8_t* bytes = machine.view({sp, sp + abi_.address_size})) {
      stored = load_unsigned({bytes, abi_.address_size}, abi_.byte_order);
    } else if (const auto read = machine.read_unsigned(sp, abi_.address_size, abi_.byte_order)) {
      stored = *read;
    } else {
      return std::nullopt;
    }
    return abi_.wrap((stored & ~abi_.ignored_return_bits) + abi_.return_address_offset);
  }

private:
  /// It can be no return from the frame.
  static bool is_local_jump(const Activation& frame, const Site& from, const Site& to) {
    return from.flow == Flow::jump && !from.acts_as_call.load(std::memory_order_relaxed) &&
           !from.ends_generated_function && frame.has_truth() && !frame.is_away() &&
           frame.return_address != to.pc;
  }
  /// Nor from a possible call.
  static bool is_plain_jump(const Activation& frame, const Site& from, const Site& to) {
    return is_local_jump(frame, from, to) && frame.possible_calls.empty();
  }
  Transfer after_call(const Site& call, const Site& to, Address sp, Machine& machine) const;
  Transfer after_jump(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  Transfer after_system_call(const Site& call, const Site& to, Address sp, Machine& machine) const;
  Transfer while_away(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  Transfer within_frame(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  Transfer out_of_frame(const Site& to, Address sp, Machine& machine) const;
  bool returns_to(std::size_t depth, Address pc, Address sp) const;
  /// Null for none.
  const Activation::PossibleCall* find_proved_call(const Site& jump, Address pc, Address sp) const;
  bool has_popped_return_address(Address sp) const;
  bool has_moved_return_address(Address sp, Machine& machine) const;
  bool stays_in_frame(const Site& jump, const Site& to, Address sp, Machine& machine) const;
  bool keeps_return_address(const Site& jump, Machine& machine) const;

  const Abi& abi_;
  CallStack& stack_;
  ParkedTest is_parked_;
  Slot link_;
  Address pushed_;
};

} // namespace jitrig
