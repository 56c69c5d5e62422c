// How a frame ends, and what that settles.

#include "harness/oracle/inspector.hpp"
#include "harness/oracle/prologue.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {

void Inspector::on_chosen_return(Machine& machine) {
  CallStack& stack = tracker_.stack();
  Site* call = stack.top().call_site;
  Activation& caller = stack.at(stack.depth() - 2);
  const bool is_to_chosen = call != nullptr && call->is_chosen && caller.has_truth();
  // The callee may have overwritten what the caller's rules read.
  const bool is_intact = is_to_chosen && caller.shape != nullptr &&
                         caller.shape == stack.top().callers_shape &&
                         caller.shape->held_slots.pass(caller, machine);
  if (!is_intact) {
    caller.doubt_held_slots();
  }
  if (is_to_chosen && !is_intact) {
    const std::size_t earlier = caller.rare ? caller.rare->claims.size() : 0;
    check_call_site(stack.depth() - 1, machine);
    for (Claim& claim :
         caller.rare ? std::span(caller.rare->claims).subspan(earlier) : std::span<Claim>()) {
      claim.is_overwritten = true;
    }
  }
  if (Activation& frame = stack.top(); frame.rare && !frame.rare->claims.empty()) [[unlikely]] {
    const Locked locked(lock_);
    notebook_.reject_claims(frame);
  }
  settle_registers(machine);
  if (is_to_chosen) {
    inherit_saves(machine);
  }
  if (const Site* callee = stack.top().entry_site;
      is_to_chosen && callee != nullptr && !callee->is_chosen &&
      ((call->is_unpublished && !call->instance->is_in_file) ||
       oracle_.rows.kind() == UnwinderKind::frame_pointer)) {
    note_habits(callee, {.serves_chain = true}, machine);
  }
  if (call != nullptr && call->ends_generated_function) [[unlikely]] {
    on_overrun(*call);
  }
  if (const Site* entry = stack.top().entry_site;
      entry != nullptr && entry->is_chosen && entry->instance->is_resolver) [[unlikely]] {
    follow_resolver(machine);
  }
}

void Inspector::on_leaving(const Site& to, bool is_on_same_stack, Machine& machine) {
  Activation& frame = tracker_.stack().top();
  const bool has_claims = frame.rare && !frame.rare->claims.empty();
  if (has_claims || (frame.id != 0 && !frame.changes.empty())) {
    const Locked locked(lock_);
    RegisterSet next = machine.registers(preserved_ | slot_bit(sp_));
    next.set(return_address_column, to.pc);
    notebook_.settle_claims(frame, next, is_on_same_stack);
    using Kind = record::Outcome::Kind;
    record::Outcome outcome{.kind = is_on_same_stack ? Kind::left_on_same_stack : Kind::switched,
                            .next = TargetRegisters(abi_.registers.size())};
    outcome.next.assign(next);
    outcome.next[return_address_column] = to.pc;
    witness_.tell_outcome(frame, 0, std::move(outcome));
  }
  // What is left stands, whatever the frame comes back with.
  if (!is_on_same_stack) {
    frame.drop_changes(0);
  }
}

void Inspector::on_landing(std::size_t depth, const Site& from, Site& to, Machine& machine) {
  if (throws_.crosses_chosen_code(tracker_.stack(), depth, from)) {
    const Locked locked(lock_);
    throws_.check_landing(tracker_.stack(), depth, to, machine);
  }
}

void Inspector::on_resumed(const Site& through, Machine& machine) {
  if (!through.is_chosen || through.is_unpublished) {
    return;
  }
  if (const SlotMask changed =
          judge_.changed_registers(through.instance->preserved, tracker_.stack().top(), machine)) {
    const Locked locked(lock_);
    scribe_.report("register-not-preserved", through.instance,
                   fmt::format("a frame that it switches to resumes with {} changed, which the ABI "
                               "says a callee preserves",
                               name_registers(abi_, changed)),
                   0, Severity::warning);
  }
}

void Inspector::follow_resolver(Machine& machine) {
  const Locked locked(lock_);
  Address chosen = abi_.wrap(machine.value(abi_.slot_of(abi_.result_register)));
  if (abi_.has_function_descriptors) {
    chosen = machine.read_unsigned(chosen, abi_.address_size, abi_.byte_order).value_or(0);
  }
  oracle_.instances.choose_function_at(abi_.without_mode(chosen));
}

void Inspector::on_overrun(Site& last) {
  const Locked locked(lock_);
  if (oracle_.code.unit_at(abi_.without_mode(last.after())) == nullptr) {
    scribe_.report("runs-past-end", last.instance,
                   "execution runs on past its registered end, into code that has no rows",
                   readers_of(last.instance->unit->origin), Severity::object);
  }
}

void Inspector::tell_habits(Instance& instance, const Habits& habits, Memory& memory) {
  const Locked locked(lock_);
  instance.clobbered |= habits.clobbered;
  instance.restored |= habits.restored;
  instance.continues_caller = instance.continues_caller || habits.continues_caller;
  instance.serves_chain = instance.serves_chain || habits.serves_chain;
  scribe_.write(record::Convention{scribe_.announce(instance, memory), habits});
}

void Inspector::settle_registers(Machine& machine) {
  CallStack& stack = tracker_.stack();
  const Activation& frame = stack.top();
  const SlotMask in_doubt = preserved_ & ~(frame.shape != nullptr ? frame.shape->unchanged : 0);
  Return how{.changed = in_doubt != 0 ? judge_.changed_registers(in_doubt, frame, machine) : 0};
  for_each_slot(how.changed, [&](Slot slot) {
    how.hold_pc |= machine.value(slot) == frame.return_address ? slot_bit(slot) : 0;
  });
  const Knowledge& known = frame.peek();
  const SlotMask restored = known.sight == Sight::exact ? known.provenance.restored() : 0;
  note_habits(frame.entry_site, {how.changed, how.hold_pc, restored & preserved_ & ~how.changed},
              machine);
  if (!frame.changes.empty()) {
    const Locked locked(lock_);
    notebook_.settle_lost_values(frame, how);
    witness_.tell_outcome(frame, 0, {.how = how});
    for (const Activation::Change& change : frame.changes) {
      note_habits(change.site, {how.changed, how.hold_pc}, machine);
    }
  }
  if (how.changed != 0) {
    revise(stack.at(stack.depth() - 2),
           {.kind = Revision::Kind::callee_changed, .slots = how.changed});
  }
}

/// The callee may have been an out-of-line prologue.
void Inspector::inherit_saves(Machine& machine) {
  CallStack& stack = tracker_.stack();
  Activation& callee = stack.top();
  Activation& caller = stack.at(stack.depth() - 2);
  if (callee.peek().sight == Sight::exact) {
    if (callee.peek().provenance.saved_for_caller() != 0) {
      const Address lowest =
          machine.value(sp_) + static_cast<Address>(abi_.stack_bias) - abi_.red_zone;
      caller.knowledge().provenance.inherit(abi_, callee.knowledge().provenance, lowest);
    }
    return;
  }
  Site& entry = *callee.entry_site;
  if (entry.helper.load(std::memory_order_relaxed) == Site::Helper::unknown) {
    const Locked locked(lock_);
    entry.helper = saves_for_caller(oracle_.sites, entry.pc, machine)
                       ? Site::Helper::saves_for_caller
                       : Site::Helper::no;
  }
  if (entry.helper.load(std::memory_order_relaxed) == Site::Helper::saves_for_caller ||
      machine.value(sp_) < callee.caller_sp) {
    revise(caller, {Revision::Kind::callee_saved});
  }
}

void Inspector::on_proved_call(Activation& frame, const Activation::PossibleCall& call) {
  record::Outcome outcome{.kind = record::Outcome::Kind::proved_call,
                          .next = TargetRegisters(abi_.registers.size())};
  const Slot fp = abi_.slot_of(abi_.frame_pointer);
  outcome.next.known = slot_bit(sp_) | slot_bit(fp);
  outcome.next[sp_] = call.caller_sp;
  outcome.next[fp] = call.frame_pointer;
  outcome.next[return_address_column] = call.return_address;
  withdraw(frame, call.first_change, describe(Doubt::proved_call).c_str(), std::move(outcome));
}

void Inspector::withdraw(Activation& frame, std::size_t first_change, const char* reason,
                         record::Outcome outcome) {
  if (frame.kind == Activation::Kind::assumed && first_change == 0) {
    checks_ -= static_cast<std::int64_t>(std::exchange(frame.checks, 0));
  }
  if (frame.rare) {
    frame.rare->claims.clear();
  }
  if (first_change >= frame.changes.size()) {
    return;
  }
  const Locked locked(lock_);
  witness_.tell_outcome(frame, first_change, std::move(outcome));
  PieceMemory nothing({}); // Their instances have been announced.
  for (const Activation::Change& change : std::span(frame.changes).subspan(first_change)) {
    if (change.note != nullptr) {
      notebook_.withdraw(change);
    } else {
      change.site->body().from(change.view).invariants = nullptr;
    }
    on_withdrawn(*change.site);
    if (change.site->is_chosen) {
      scribe_.note_unchecked(*change.site, reason, nothing);
    }
  }
  frame.drop_changes(first_change);
}

} // namespace jitrig
