// How a tracker goes from one stack to another.

#include "harness/oracle/calls/call_tracker.hpp"

#include "harness/oracle/calls/moved_stacks.hpp"

#include <utility>

namespace jitrig {
namespace {

/// Nothing where the instruction does not tell.
std::optional<Address> loaded_value(const Abi& abi, const Instruction& instruction,
                                    Machine& machine) {
  const Effect& load = *stack_pointer_load(abi, instruction);
  const auto offset = static_cast<Address>(load.value);
  if (load.kind == Effect::Kind::set_constant) {
    return abi.wrap(offset);
  }
  if (load.kind == Effect::Kind::add_constant) {
    return abi.wrap(machine.value(load.from) + offset);
  }
  if (load.kind != Effect::Kind::load || load.base == no_slot) {
    return std::nullopt;
  }
  const Address index = load.index != no_slot ? machine.value(load.index) : 0;
  return machine.read_unsigned(abi.wrap(machine.value(load.base) + index + offset),
                               abi.address_size, abi.byte_order);
}

} // namespace

void CallTracker::note_stack_load(const Instruction& instruction, Machine& machine) {
  Activation& frame = stack_.top();
  const Address from = machine.value(sp_);
  frame.has_loaded_sp = true;
  if (frame.spans(from)) {
    frame.come_home();
  } else if (!frame.is_away()) {
    frame.lowest_level = std::min(frame.lowest_level, from);
  }
  const std::optional<Address> to = loaded_value(abi_, instruction, machine);
  if (to && frame.spans(*to) && !instruction.conditional) {
    frame.come_home();
  } else if (!frame.is_away()) {
    frame.departure = from;
    frame.arrival = to.value_or(0);
    frame.first_change_away = frame.changes.size();
  } else {
    // On the other stack, it has been between where it arrived and where it is. A switch also pops
    // the frame that was left there.
    const bool stays =
        to && from <= *to && (*to <= frame.arrival || *to <= top_of_frame_left_at(frame.arrival));
    if (!stays && !(to && follow_move(*to, machine))) {
      frame.is_adrift |= frame.has_truth();
    }
  }
}

/// The top frame may be coming back to its own stack, which has moved while it was away.
bool CallTracker::follow_move(Address sp, Machine& machine) {
  Activation& frame = stack_.top();
  const StackMove move{stack_.depth() - 1, frame.departure, sp - frame.departure};
  if (top_of_frame_left_at(sp) != 0 || !has_moved(abi_, stack_, move, machine)) {
    return false;
  }
  move_frames(abi_, stack_, move, machine);
  frame.come_home();
  return true;
}

/// Zero if no frame that waits left its stack from `sp`.
Address CallTracker::top_of_frame_left_at(Address sp) const {
  for (std::size_t depth = stack_.depth() - 1; depth > 0; --depth) {
    if (stack_.at(depth).departure == sp) {
      return stack_.at(depth).caller_sp;
    }
  }
  const Locked locked(lock_);
  const Activation* frame = parked_.frame_at(sp);
  return frame != nullptr ? frame->caller_sp : 0;
}

void CallTracker::look_while_away(Address sp, Machine& machine) {
  if (Activation& frame = stack_.top(); frame.spans(sp)) {
    frame.come_home();
  } else if (frame.is_adrift) {
    frame.is_adrift = false;
    // Its rows may have described where a switch leads, and that will not be seen.
    keeper_.withdraw(frame, frame.first_change_away, "it goes on to a third stack");
    park_all(machine);
    stack_.top().has_loaded_sp = true;
  }
}

void CallTracker::park(CallStack stack, Machine& machine) {
  const Locked locked(lock_);
  thread_ = thread_ != 0 ? thread_ : parked_.new_thread();
  parked_.park(std::move(stack), thread_, machine);
}

/// Leaves the thread with one frame, of which nothing is known.
void CallTracker::park_all(Machine& machine) {
  if (stack_.depth() > 1) {
    park(std::exchange(stack_, CallStack(abi_)), machine);
    push_unknown();
  }
  Activation& frame = stack_.top();
  frame.is_first = frame.has_loaded_sp = false;
  frame.highest_level = 0;
  frame.come_home();
}

/// A frame that went to another stack and called there has started a fiber. A switch back to that
/// frame leaves the fiber waiting.
void CallTracker::park_fiber_above(std::size_t depth, Machine& machine) {
  const Activation& starter = stack_.at(depth);
  if (starter.has_truth() && starter.is_away() && depth + 1 < stack_.depth() &&
      stack_.top().has_loaded_sp) {
    CallStack fiber(abi_);
    fiber.push(Activation::Kind::unknown, shapes_.on_entry(link_)->unseen).is_first = true;
    stack_.move_above(depth, fiber);
    park(std::move(fiber), machine);
  }
}

void CallTracker::disown() {
  thread_ = 0;
  for (std::size_t depth = 0; depth < stack_.depth(); ++depth) {
    Activation& frame = stack_.at(depth);
    frame.drop_changes(0);
    if (frame.rare) {
      frame.rare->claims.clear();
    }
  }
}

void CallTracker::switch_stacks(const Site& from, Site& to, Address sp, Machine& machine) {
  // An unknown frame may also return to one that waits, with no switch of its own.
  const bool is_switch = stack_.top().has_truth() || stack_.top().has_loaded_sp;
  std::optional<ParkedStacks::Parked> found;
  {
    const Locked locked(lock_);
    found = parked_.take(sp, machine);
    park_all(machine);
    if (!found && !to.starts_function) {
      found = parked_.take_moved(to.pc, sp, machine);
    }
  }
  const bool is_resumed = found && resume(*found, is_switch ? &from : nullptr, to, sp, machine);
  if (is_resumed) {
    return;
  }
  // The kernel resumes a context inside the switch, a little before that returns.
  if (found && from.flow == Flow::system_call) {
    const bool is_in_switch = found->stack.at(found->depth).kind == Activation::Kind::called;
    const Locked locked(lock_);
    parked_.park(std::move(found->stack), found->thread, machine);
    if (is_in_switch) {
      return;
    }
  }
  has_just_switched_ = true;
  start_stack(to, sp, machine);
}

/// False if the frames turn out to be gone.
bool CallTracker::resume(ParkedStacks::Parked& parked, const Site* through, Site& to, Address sp,
                         Machine& machine) {
  const Activation& frame = parked.stack.at(parked.depth);
  const bool returns = frame.caller_sp == sp && frame.return_address == to.pc;
  const bool lands = frame.caller_sp == sp && frame.call_site != nullptr &&
                     to.instance != nullptr && frame.call_site->instance == to.instance &&
                     !to.starts_function;
  const bool goes_on = frame.departure == sp && sp < frame.caller_sp && link_ == no_slot &&
                       classifier_.entry_return_address(no_slot, frame.caller_sp - pushed_,
                                                        machine) == frame.return_address;
  // A switch with no frame of its own may have itself resumed at a label, and return from there.
  const bool is_at_own_label = frame.caller_sp == sp && link_ != no_slot &&
                               frame.entry_site != nullptr && to.instance != nullptr &&
                               frame.entry_site->instance == to.instance && !to.starts_function;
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
  stack_.top().land(sp);
  return true;
}

/// A stack that was moved may have left frames behind, which another only seemed to resume.
void CallTracker::verify_top(Machine& machine) {
  const Activation& frame = stack_.top();
  unverified_below_ = link_ == no_slot ? stack_.depth() : 0;
  if (link_ == no_slot && frame.kind == Activation::Kind::called && !frame.is_away() &&
      (machine.value(sp_) + pushed_ > frame.caller_sp ||
       classifier_.entry_return_address(no_slot, frame.caller_sp - pushed_, machine) !=
           frame.return_address)) {
    abandon_above(0);
    stack_.top().is_first = false;
    unverified_below_ = 0;
  }
}

/// A stack that has no frames is entered at the start of a function, or of a stub that jumps there.
/// Otherwise it has frames that are not known, as one does that was built by hand.
void CallTracker::start_stack(Site& to, Address sp, Machine& machine) {
  const std::optional<Address> given = classifier_.entry_return_address(link_, sp, machine);
  if (to.starts_function && !to.is_unpublished && given) {
    has_just_switched_ = false;
    stack_.top().is_first = stack_.top().is_under_start = true;
    enter(Activation::Kind::started, to, link_, *given, sp, machine);
  }
}

} // namespace jitrig
