// How a tracker goes from one stack to another.

#include "harness/oracle/calls/call_tracker.hpp"
#include <utility>

namespace jitrig {
namespace {

/// How far a frame may grow between two loads of the stack pointer, and still be on its own stack.
constexpr Address max_growth = 1U << 16U;

bool is_near(Address one, Address other, Address distance) {
  return one - other + distance <= 2 * distance;
}

} // namespace

void CallTracker::note_stack_load(Address sp) {
  Activation& frame = stack_.top();
  const bool is_home = frame.departure == 0 || !frame.has_truth() ||
                       (sp <= frame.caller_sp && sp + max_growth >= frame.departure);
  frame.sp_before_switch = sp;
  frame.departure = is_home ? sp : frame.departure;
  frame.is_away = !is_home;
}

void CallTracker::come_back(Machine& machine, Address pushed) {
  constexpr Address slack = 256;
  Activation& frame = stack_.top();
  const Address sp = machine.value(sp_) + pushed;
  if (sp <= frame.caller_sp && sp >= frame.departure) {
    frame.is_away = false;
    frame.sp_before_switch = std::exchange(frame.departure, 0);
  } else if (!is_near(sp, frame.sp_before_switch, slack)) {
    const Address left = frame.sp_before_switch;
    frame.is_away = false;
    keeper_.with_parked_stacks([&](ParkedStacks& parked) { park(parked, machine); });
    stack_.top().sp_before_switch = left;
  }
}

/// Leaves the thread with one frame, of which nothing is known.
void CallTracker::park(ParkedStacks& parked, Machine& machine) {
  thread_ = thread_ != 0 ? thread_ : parked.new_thread();
  if (stack_.depth() > 1) {
    parked.park(std::exchange(stack_, CallStack(abi_)), thread_, machine);
    push_unknown();
  }
  Activation& frame = stack_.top();
  frame.is_first = frame.is_away = false;
  frame.forget_loads();
}

/// A frame that went to another stack and called there has started a fiber. A switch back to that
/// frame leaves the fiber waiting.
void CallTracker::park_fiber_above(std::size_t depth, Machine& machine) {
  const Address departure = stack_.at(depth).departure;
  if (departure == 0 || depth + 1 == stack_.depth() || stack_.top().sp_before_switch == 0 ||
      departure - stack_.at(depth + 1).caller_sp < least_stack_distance) {
    return;
  }
  CallStack fiber(abi_);
  fiber.push(Activation::Kind::unknown, shapes_.on_entry(link_)->unseen).is_first = true;
  stack_.move_above(depth, fiber);
  keeper_.with_parked_stacks([&](ParkedStacks& parked) {
    thread_ = thread_ != 0 ? thread_ : parked.new_thread();
    parked.park(std::move(fiber), thread_, machine);
  });
}

void CallTracker::disown() {
  thread_ = 0;
  for (std::size_t depth = 0; depth < stack_.depth(); ++depth) {
    Activation& frame = stack_.at(depth);
    frame.changes.clear();
    frame.possible_call.first_change = 0;
    if (frame.rare) {
      frame.rare->claims.clear();
    }
  }
}

void CallTracker::switch_stacks(const Site& from, Site& to, Address sp, Machine& machine) {
  // An unknown frame may also return to one that waits, with no switch of its own.
  const bool is_switch = stack_.top().has_truth() || stack_.top().sp_before_switch != 0;
  std::optional<ParkedStacks::Parked> found;
  bool stays = false;
  keeper_.with_parked_stacks([&](ParkedStacks& parked) {
    found = parked.take(sp, machine);
    stays = !found && returns_into_callers_frame(from, to, sp);
    if (!stays) {
      park(parked, machine);
    }
  });
  if (stays) {
    stack_.pop();
    revise_top(Revision::Kind::registers_lost);
    return;
  }
  if (found && resume(*found, is_switch ? &from : nullptr, to, sp, machine)) {
    return;
  }
  // The kernel resumes a context inside the switch, a little before that returns.
  if (found && from.flow == Flow::system_call) {
    const bool is_in_switch = found->stack.at(found->depth).kind == Activation::Kind::called;
    keeper_.with_parked_stacks([&](ParkedStacks& parked) {
      parked.park(std::move(found->stack), found->thread, machine);
    });
    if (is_in_switch) {
      return;
    }
  }
  has_just_switched_ = true;
  start_stack(to, sp, machine);
}

/// As a stub does that builds its callee's arguments in memory that its caller allocated.
bool CallTracker::returns_into_callers_frame(const Site& from, const Site& to, Address sp) const {
  const Activation& frame = stack_.top();
  return from.flow == Flow::ret && frame.has_truth() && frame.return_address == to.pc &&
         sp > frame.caller_sp && sp < stack_.at(stack_.depth() - 2).caller_sp;
}

/// False if the frames turn out to be gone.
bool CallTracker::resume(ParkedStacks::Parked& parked, const Site* through, Site& to, Address sp,
                         Machine& machine) {
  const Activation& frame = parked.stack.at(parked.depth);
  const bool returns = frame.caller_sp == sp && frame.return_address == to.pc;
  const bool lands = frame.caller_sp == sp && frame.call_site != nullptr &&
                     to.function != nullptr && frame.call_site->function == to.function &&
                     !to.starts_function;
  const bool goes_on = frame.departure == sp && sp < frame.caller_sp && link_ == no_slot &&
                       classifier_.entry_return_address(no_slot, frame.caller_sp - pushed_,
                                                        machine) == frame.return_address;
  // A switch with no frame of its own may have itself resumed at a label, and return from there.
  const bool is_at_own_label = frame.caller_sp == sp && link_ != no_slot &&
                               frame.entry_site != nullptr && to.function != nullptr &&
                               frame.entry_site->function == to.function && !to.starts_function;
  if (!returns && !lands && !goes_on && !is_at_own_label) {
    return false;
  }
  stack_ = std::move(parked.stack);
  if (const std::uint64_t own = thread_; parked.thread != own) {
    disown();
    thread_ = own;
  }
  abandon_above(parked.depth);
  unverified_below_ = link_ == no_slot ? stack_.depth() : 0;
  if (returns) {
    if (through != nullptr) {
      keeper_.on_resumed(*through, machine);
    }
    return_from_top(machine);
    return true;
  }
  if (lands) {
    stack_.pop();
    verify_top(machine);
  }
  revise_top(Revision::Kind::registers_lost);
  stack_.top().forget_loads();
  return true;
}

/// A stack that was moved may have left frames behind, which another only seemed to resume.
void CallTracker::verify_top(Machine& machine) {
  const Activation& frame = stack_.top();
  unverified_below_ = link_ == no_slot ? stack_.depth() : 0;
  if (link_ == no_slot && frame.kind == Activation::Kind::called && frame.departure == 0 &&
      (machine.value(sp_) + pushed_ > frame.caller_sp ||
       classifier_.entry_return_address(no_slot, frame.caller_sp - pushed_, machine) !=
           frame.return_address)) {
    abandon_above(0);
    stack_.top().is_first = false;
    unverified_below_ = 0;
  }
}

/// A stack that has no frames is entered at the start of a function, or of a stub that jumps there.
/// Otherwise it has frames that are not known, as one does that was moved.
void CallTracker::start_stack(Site& to, Address sp, Machine& machine) {
  const std::optional<Address> given = classifier_.entry_return_address(link_, sp, machine);
  if (to.starts_function && to.function->unit->origin != Origin::unpublished && given) {
    has_just_switched_ = false;
    stack_.top().is_first = true;
    enter(Activation::Kind::started, to, link_, *given, sp, machine);
  }
}

} // namespace jitrig
