#include "harness/oracle/calls/call_tracker.hpp"

#include "harness/object/tables/cfi_table.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// Whether a subroutine that has just returned led to its function's caller throughout, as a
/// `finally` block does. It is then held to that truth, like the rest of the function.
bool shared_frame(const Activation& frame, const Activation::PossibleCall& call) {
  const auto missed_caller = [](const Activation::Change& change) {
    return change.column == cfa_column || change.column == return_address_column;
  };
  return call.from->flow == Flow::call && call.from->is_chosen && frame.has_truth() &&
         !call.from->instance->is_observed &&
         std::ranges::none_of(std::span(frame.changes).subspan(call.first_change), missed_caller);
}

} // namespace

CallTracker::CallTracker(const Abi& abi, const ShapeTable& shapes, SlotMask preserved,
                         ParkedStacks& parked, const ProcessLock& lock, FrameKeeper& keeper,
                         bool sees_unchosen_code)
    : abi_(abi), shapes_(shapes), parked_(parked), lock_(lock), keeper_(keeper), stack_(abi),
      classifier_(abi, stack_,
                  [this](Address pc, Address sp) {
                    const Locked locked(lock_);
                    return parked_.returns_to(pc, sp);
                  }),
      sp_(abi.slot_of(abi.stack_pointer)), fp_(abi.slot_of(abi.frame_pointer)),
      link_(abi.slot_of(abi.link_register)), sees_unchosen_code_(sees_unchosen_code),
      pushed_(static_cast<Address>(abi.pushed_by_call())), preserved_(preserved),
      carried_(carried_slots(abi) | preserved | slot_bit(abi.slot_of(abi.restored_if_ruled))) {
  push_unknown();
  stack_.top().is_first = true;
}

void CallTracker::push_unknown() {
  stack_.push(Activation::Kind::unknown, shapes_.on_entry(link_)->unseen);
}

void CallTracker::follow_otherwise(Site& from, Site& to, Address sp, Machine& machine) {
  if (Activation& frame = stack_.top(); frame.is_away() && frame.spans(sp)) {
    frame.come_home();
  }
  const Transfer transfer = classifier_.classify(from, to, sp, machine);
  const bool is_first_since_switch = transfer.kind != Transfer::Kind::none && has_just_switched_;
  has_just_switched_ &= !is_first_since_switch;
  if (is_first_since_switch && stack_.depth() == 1 && from.flow == Flow::jump && !from.is_direct &&
      to.starts_function && !to.instance->unit->is_generated()) {
    start_stack(to, sp, machine);
  } else {
    act(transfer, from, to, sp, machine);
  }
}

void CallTracker::add_possible_call(Site& from, Address return_address, Address caller_sp,
                                    Machine& machine) {
  Activation& frame = stack_.top();
  std::vector<Activation::PossibleCall>& calls = frame.possible_calls;
  const auto is_same = [&] {
    return calls.back().caller_sp == caller_sp && calls.back().return_address == return_address;
  };
  while (!calls.empty() && calls.back().caller_sp <= caller_sp && !is_same()) {
    calls.pop_back();
  }
  // A second jump with the same return address is the callee's tail call.
  if (calls.empty() || !is_same()) {
    calls.push_back({&from, return_address, caller_sp, machine.value(fp_), frame.changes.size()});
  }
}

void CallTracker::act(const Transfer& transfer, Site& from, Site& to, Address sp,
                      Machine& machine) {
  Activation& frame = stack_.top();
  const auto note_jump = [&] {
    // A switch may go through a stub on its way.
    frame.has_loaded_sp &= frame.is_away() && from.is_direct;
    if (!frame.is_away() && sp + pushed_ != frame.caller_sp) {
      frame.lowest_level = std::min(frame.lowest_level, sp);
      frame.highest_level = std::max(frame.highest_level, sp);
    }
  };
  if ((transfer.kind == Transfer::Kind::jump || transfer.kind == Transfer::Kind::possible_call) &&
      frame.peek().provenance.trusts_stores()) {
    revise_top(Revision::Kind::handed_over);
  }
  switch (transfer.kind) {
  case Transfer::Kind::none:
    if (from.flow == Flow::system_call) {
      frame.doubt_held_checks();
    }
    if (from.ends_generated_function && to.pc == from.after()) {
      keeper_.on_overrun(from);
    }
    break;
  case Transfer::Kind::jump:
    note_jump();
    break;
  case Transfer::Kind::call:
  case Transfer::Kind::linked_jump:
    frame.has_loaded_sp &= from.flow == Flow::call;
    call(transfer.kind == Transfer::Kind::call ? &from : nullptr, to,
         from.flow == Flow::call ? from.link : link_, transfer.return_address, sp, machine);
    break;
  case Transfer::Kind::possible_call:
    if (from.flow != Flow::call) {
      note_jump();
    }
    add_possible_call(from, transfer.return_address, sp + pushed_, machine);
    break;
  case Transfer::Kind::proved_call: {
    const Activation::PossibleCall call = frame.possible_calls.at(transfer.depth);
    frame.possible_calls.resize(transfer.depth);
    if (!shared_frame(frame, call)) {
      call.from->acts_as_call = true;
      keeper_.on_proved_call(frame, call);
      revise_top(Revision::Kind::registers_lost);
    }
    break;
  }
  case Transfer::Kind::tail_call:
    frame.land(sp);
    start_tail_call(to, machine);
    break;
  case Transfer::Kind::moving_tail_call:
    // The callee cannot know that, so its table is held to where its return address now is.
    frame.has_loaded_sp = false;
    frame.come_home();
    frame.lowest_level = sp;
    frame.highest_level = 0;
    frame.caller_sp = sp + pushed_;
    frame.entry_site = &to;
    frame.shape = shapes_.on_entry(link_);
    keeper_.revise(frame, {.kind = Revision::Kind::callee_changed,
                           .slots = machine.differing_registers(preserved_, frame.entry)});
    break;
  case Transfer::Kind::plain_return:
    return_from_top(machine);
    break;
  default:
    leave_frame(transfer, from, to, machine);
  }
  if (link_ == no_slot && to.is_chosen && (!from.is_chosen || from.is_unpublished) &&
      (transfer.kind == Transfer::Kind::jump || transfer.kind == Transfer::Kind::landing ||
       transfer.kind == Transfer::Kind::possible_call)) {
    follow_moved_return_address(sp, machine);
  }
  note_sight(to);
}

/// Code that ran earlier in the frame may have pushed arguments under its return address. What is
/// jumped to later cannot know that, and is held to where the address now is.
void CallTracker::follow_moved_return_address(Address sp, Machine& machine) {
  Activation& frame = stack_.top();
  if (frame.kind != Activation::Kind::called || frame.is_away()) {
    return;
  }
  for (Address slot = frame.caller_sp - pushed_; slot >= sp; slot -= pushed_) {
    const std::optional<Address> stored = classifier_.entry_return_address(no_slot, slot, machine);
    if (!stored) {
      return;
    }
    if (stored == frame.return_address) {
      if (slot + pushed_ != frame.caller_sp) {
        revise_top(Revision::Kind::rebuilt);
        frame.caller_sp = slot + pushed_;
      }
      return;
    }
  }
}

void CallTracker::leave_frame(const Transfer& transfer, const Site& from, Site& to,
                              Machine& machine) {
  Activation& frame = stack_.top();
  const bool is_from_signal = frame.kind == Activation::Kind::interrupted;
  // A signal's context describes the destination once its handler has changed it.
  const bool is_redirected =
      is_from_signal && from.flow == Flow::system_call &&
      (to.pc != frame.return_address || machine.value(sp_) != frame.caller_sp ||
       machine.differing_registers(preserved_, frame.entry) != 0);
  if (!is_from_signal) {
    keeper_.on_leaving(to, transfer.kind != Transfer::Kind::stack_switch, machine);
  } else if (is_redirected) {
    const auto first_fault = std::ranges::find_if(
        frame.changes, [](const Activation::Change& change) { return change.column != no_slot; });
    keeper_.withdraw(frame, static_cast<std::size_t>(first_fault - frame.changes.begin()),
                     "a handler changed the context that its rows describe");
  }
  switch (transfer.kind) {
  case Transfer::Kind::outer_return: {
    const bool resumes = stack_.at(transfer.depth).kind == Activation::Kind::interrupted &&
                         from.flow == Flow::system_call;
    park_fiber_above(transfer.depth, machine);
    return_past(transfer.depth, machine);
    if (!resumes) {
      revise_top(Revision::Kind::registers_lost);
    }
    break;
  }
  case Transfer::Kind::outer_tail_call:
    abandon_above(transfer.depth);
    revise_top(Revision::Kind::registers_lost);
    stack_.top().land(machine.value(sp_));
    start_tail_call(to, machine);
    break;
  case Transfer::Kind::landing: {
    const bool knows_destination = stack_.at(transfer.depth + 1).call_site != nullptr;
    keeper_.on_landing(transfer.depth, from, to, machine);
    if (stack_.at(transfer.depth).spans(machine.value(sp_))) {
      park_fiber_above(transfer.depth, machine);
    }
    abandon_above(transfer.depth);
    revise_top(Revision::Kind::registers_lost);
    stack_.top().land(machine.value(sp_));
    if (!knows_destination) {
      push_unknown();
    }
    break;
  }
  default: {
    const Address sp = machine.value(sp_);
    const Address interrupted_pc = frame.return_address;
    if (is_from_signal) {
      stack_.pop();
    }
    // A handler may make it look as if the interrupted code had called, as Go's does to preempt.
    if (is_from_signal && to.starts_function &&
        classifier_.entry_return_address(link_, sp, machine) == interrupted_pc) {
      call(nullptr, to, link_, interrupted_pc, sp, machine);
    } else {
      switch_stacks(from, to, sp, machine);
    }
  }
  }
}

void CallTracker::return_with_checks(Machine& machine) {
  const Activation& frame = stack_.top();
  if (frame.kind != Activation::Kind::interrupted && frame.touches_chosen_code()) {
    keeper_.on_chosen_return(machine);
  } else {
    stack_.at(stack_.depth() - 2).doubt_held_checks();
  }
  if (frame.after_doze) {
    is_located_ = false;
    depth_at_doze_ = 0;
  }
  stack_.pop();
  if (stack_.depth() < unverified_below_) [[unlikely]] {
    verify_top(machine);
  }
}

void CallTracker::return_past(std::size_t depth, Machine& machine) {
  abandon_above(depth);
  const Activation::Kind kind = stack_.top().kind;
  if (kind == Activation::Kind::assumed || kind == Activation::Kind::interrupted || !is_located_) {
    is_located_ = true;
    return_from_top(machine);
  } else {
    stack_.pop();
    if (unverified_below_ != 0) {
      verify_top(machine);
    }
  }
}

void CallTracker::start_tail_call(Site& to, Machine& machine) {
  Activation& frame = stack_.top();
  frame.entry_site = &to;
  if (frame.peek().sight >= Sight::blind || is_unseen(to)) {
    return;
  }
  // Whatever the previous function did, what is in its place again may be followed from there.
  const RegisterSet& registers = machine.registers(preserved_);
  SlotMask restored = 0;
  for_each_slot(preserved_ & registers.known, [&](Slot slot) {
    restored |= registers.values[slot] == frame.entry[slot] ? slot_bit(slot) : 0;
  });
  keeper_.revise(frame, {Revision::Kind::tail_call, link_, restored});
}

void CallTracker::abandon_above(std::size_t depth) {
  while (stack_.depth() > depth + 1) {
    if (Activation& frame = stack_.top(); frame.kind == Activation::Kind::assumed) {
      keeper_.withdraw(
          frame, 0,
          "it was entered unseen and did not return as a call does, so its caller is not known");
    }
    stack_.pop();
  }
}

void CallTracker::finish() { abandon_above(0); }

void CallTracker::restart() {
  finish();
  stack_.top().is_first = true;
  stack_.top().has_loaded_sp = stack_.top().is_under_start = false;
  stack_.top().come_home();
}

std::optional<Address> CallTracker::enter_handler(Address interrupted_pc,
                                                  const RegisterSet& interrupted, Site& first,
                                                  Machine& machine) {
  if (!is_located_) {
    is_located_ = true;
    push_unknown();
  }
  Activation& frame = stack_.push(Activation::Kind::interrupted, shapes_.on_entry(link_));
  frame.return_address = interrupted_pc;
  frame.caller_sp = interrupted.values[sp_];
  frame.entry.assign(interrupted);
  frame.knowledge().provenance.start(0, no_slot);
  frame.knowledge().provenance.give_up();
  // On 64-bit PowerPC it may be the trampoline that runs first, and calls the handler.
  const Fde* fde = first.instance != nullptr
                       ? first.instance->unit->object.cfi().find(abi_.without_mode(first.pc))
                       : nullptr;
  if (fde != nullptr && fde->cie->signal_frame) {
    return std::nullopt;
  }
  if (first.instance != nullptr && !first.starts_function && !first.is_unpublished) {
    push_unknown(); // The engine stopped late, so the state on entry is gone.
    return std::nullopt;
  }
  const Address sp = machine.value(sp_);
  const Address trampoline = classifier_.entry_return_address(link_, sp, machine).value_or(0);
  enter(Activation::Kind::called, first, link_, trampoline, sp, machine);
  return abi_.without_mode(trampoline);
}

Activation& CallTracker::with_surroundings(std::size_t depth) {
  Activation& frame = stack_.at(depth);
  const Activation& caller = stack_.at(depth - 1);
  frame.outer = {};
  if (caller.has_truth() && !frame.after_doze) {
    frame.outer = {caller.return_address, caller.caller_sp,
                   caller.entry.get(abi_.slot_of(abi_.frame_pointer)).value_or(0)};
  }
  const Site* entry = frame.entry_site;
  const bool is_inner = entry != nullptr && (!entry->starts_function || entry->is_unpublished);
  frame.inner_entry = is_inner ? abi_.without_mode(entry->pc) : 0;
  return frame;
}

std::vector<TrueCaller> CallTracker::true_callers(std::size_t limit) const {
  std::vector<TrueCaller> callers;
  for (std::size_t depth = stack_.depth() - 1;
       is_located_ && stack_.at(depth).has_truth() && callers.size() < limit; --depth) {
    callers.push_back(stack_.at(depth).caller());
  }
  return callers;
}

} // namespace jitrig
