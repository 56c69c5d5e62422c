#include "harness/oracle/inspector.hpp"

#include "harness/oracle/prologue.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>
#include <mutex>
#include <utility>

namespace jitrig {

Inspector::Inspector(Oracle& oracle, bool sees_unchosen_code)
    : oracle_(oracle), abi_(oracle.abi), sp_(abi_.slot_of(abi_.stack_pointer)),
      visit_limit_(oracle.options.visit_limit != 0 ? oracle.options.visit_limit
                                                   : ~std::uint64_t{0}),
      tracker_(abi_, oracle.shapes, oracle.preserved, *this, sees_unchosen_code),
      notebook_(oracle) {}

void Inspector::report_checks() {
  // Another thread may ask on this one's behalf, as the process ends.
  const std::int64_t checks = std::atomic_ref(checks_).load(std::memory_order_relaxed);
  if (checks != reported_checks_) {
    oracle_.scribe.journal().write(
        record::Checks{checks - std::exchange(reported_checks_, checks)});
  }
}

void Inspector::finish() {
  const std::lock_guard lock(oracle_);
  tracker_.finish();
  report_checks();
}

void Inspector::first_visit(Site& site, Machine& machine) {
  if (oracle_.hindsight.awaits(*site.function)) {
    oracle_.hindsight.note_run(site);
  }
  if (oracle_.scribe.note_first_visit(site, machine) &&
      site.function->unit->origin == Origin::jit_interface) {
    halt(Halt::Reason::first_run, site, View::interrupted, machine);
  }
  if (oracle_.requested_halts.erase(abi_.without_mode(site.pc)) != 0) {
    halt(Halt::Reason::requested, site, View::interrupted, machine);
  }
}

void Inspector::halt(Halt::Reason reason, Site& site, View view, Machine& machine) {
  if (!oracle_.options.on_halt || site.function->is_provisional) {
    return;
  }
  Halt halt{reason, oracle_.scribe.spot_of(site, view, machine)};
  if (reason == Halt::Reason::fault) {
    halt.columns = notebook_.note_of(site, view, machine).recorded;
    halt.callers = tracker_.true_callers(view == View::interrupted ? 1 : 2);
  }
  for (const Address address : oracle_.options.on_halt(halt, machine)) {
    oracle_.requested_halts.insert(address);
  }
}

void Inspector::note_missing_truth(const Site& site) {
  oracle_.scribe.note_gap(
      *site.function,
      tracker_.stack().top().is_first
          ? "it is the outermost frame, so there is no caller to compare"
          : "it ran on a stack whose frames are not known, such as one that was moved");
}

void Inspector::apply_effects(const Site& site, const RegisterSet& before, bool maybe) {
  Knowledge& known = tracker_.stack().top().knowledge();
  if (known.sight < Sight::blind) {
    const Instruction& instruction = site.body().instruction;
    known.provenance.apply(abi_, instruction, before, maybe, site.under_test);
    if (instruction.toggles_signature) {
      known.is_signed = !known.is_signed;
      const bool is_at_cfa = before.get(sp_).value_or(0) == tracker_.stack().top().caller_sp;
      known.signing = !known.is_signed ? Signing{}
                      : is_at_cfa      ? instruction.signing
                                       : Signing::other_modifier;
    }
  }
}

void Inspector::enter_handler(Address pc, const RegisterSet& interrupted, Site& first,
                              Machine& machine) {
  if (const std::optional<Address> trampoline =
          tracker_.enter_handler(pc, interrupted, first, machine)) {
    oracle_.signal_trampolines.insert(*trampoline);
    // A stub that is under test is checked whatever its handler goes on to call.
    if (const RunningFunction* stub = oracle_.sites.function_at(*trampoline);
        stub != nullptr && stub->under_test) {
      check_signal_stub(tracker_.stack().depth() - 1, machine);
    }
  }
}

bool Inspector::check_call_site(std::size_t depth, Machine& machine) {
  const std::lock_guard lock(oracle_);
  Activation& callee = tracker_.stack().at(depth);
  Site& call = *callee.call_site;
  if (oracle_.sites.body_of(call, machine).visits > visit_limit_ && call.under_test) {
    return false;
  }
  return check(call, View::from_callee, callee.entry.unpack(), tracker_.stack().at(depth - 1),
               machine);
}

void Inspector::on_tested_call(const Site& tested, Machine& machine) {
  const bool checks_callers =
      !tested.function->is_provisional || oracle_.options.selection.checks_callers_of_unpublished;
  CallStack& stack = tracker_.stack();
  for (std::size_t depth = stack.depth() - 1; !stack.at(depth).caller_checked; --depth) {
    Activation& callee = stack.at(depth);
    Activation& caller = stack.at(depth - 1);
    const Site* call = callee.call_site;
    if (!checks_callers && call != &tested) {
      break;
    }
    callee.caller_checked = true;
    if (callee.kind == Activation::Kind::started || (caller.is_first && call != nullptr)) {
      check_stack_end(depth, machine);
    } else if (caller.kind == Activation::Kind::interrupted && call == nullptr) {
      check_signal_stub(depth, machine);
    }
    if (caller.rare && call == &tested) [[unlikely]] {
      check_vectors(*callee.call_site, caller, machine);
    }
    if (call == nullptr || call->function == nullptr || !caller.has_truth() ||
        !check_call_site(depth, machine) || !call->under_test) {
      continue;
    }
    // Where the tables hold at call sites only, these are the instructions that count.
    if (const FoundRow* found = call->body().views[0].found;
        found != nullptr && found->unknowable) {
      ++caller.checks;
      ++checks_;
    }
  }
}

void Inspector::on_tested_return(Machine& machine) {
  CallStack& stack = tracker_.stack();
  Site* call = stack.top().call_site;
  Activation& caller = stack.at(stack.depth() - 2);
  const bool is_to_tested = call != nullptr && call->under_test && caller.has_truth();
  // The callee may have overwritten what the caller's rules read.
  caller.doubt_held_slots();
  if (is_to_tested) {
    check_call_site(stack.depth() - 1, machine);
  }
  if (stack.top().rare) [[unlikely]] {
    reject_claims(stack.top());
  }
  settle_registers(machine);
  if (is_to_tested) {
    inherit_saves(machine);
  }
  if (call != nullptr && call->ends_generated_function) [[unlikely]] {
    on_overrun(*call);
  }
  if (const Site* entry = stack.top().entry_site;
      entry != nullptr && entry->under_test && entry->function->is_resolver) [[unlikely]] {
    follow_resolver(machine);
  }
}

void Inspector::report(const char* code, const RunningFunction* function, std::string message,
                       Readers readers, Severity severity) {
  std::string name = function != nullptr ? function->name : "";
  if (oracle_.reported.emplace(code, name).second) {
    oracle_.scribe.journal().write(
        SourceFault{code, std::move(name), std::move(message), readers, severity});
  }
}

void Inspector::with_parked_stacks(const std::function<void(ParkedStacks&)>& work) {
  const std::lock_guard lock(oracle_);
  work(oracle_.parked);
}

void Inspector::reject_claims(Activation& frame) {
  if (!frame.rare->claims.empty()) {
    const std::lock_guard lock(oracle_);
    notebook_.reject_claims(frame);
  }
}

void Inspector::on_leaving(const Site& to, bool is_on_same_stack, Machine& machine) {
  Activation& frame = tracker_.stack().top();
  if (frame.rare && !frame.rare->claims.empty()) {
    const std::lock_guard lock(oracle_);
    RegisterSet next = machine.registers(oracle_.preserved | slot_bit(sp_));
    next.set(return_address_column, to.pc);
    notebook_.settle_claims(frame, next, is_on_same_stack);
  }
  // What is left stands, whatever the frame comes back with.
  frame.changes.resize(is_on_same_stack ? frame.changes.size() : 0);
  frame.possible_call.first_change =
      std::min(frame.possible_call.first_change, frame.changes.size());
}

void Inspector::on_resumed(const Site& through, Machine& machine) {
  Activation& frame = tracker_.stack().top();
  const SlotMask changed = through.under_test && !through.function->unit->has_only_names()
                               ? changed_registers(frame, machine) & through.function->preserved
                               : 0;
  if (changed != 0) {
    const std::lock_guard lock(oracle_);
    report("register-not-preserved", through.function,
           fmt::format("a frame that it switches to resumes with {} changed, which the ABI says a "
                       "callee preserves",
                       name_registers(abi_, changed)),
           0, Severity::warning);
  }
}

SlotMask Inspector::changed_registers(const Activation& frame, Machine& machine) {
  SlotMask changed = machine.differing_registers(oracle_.preserved, frame.entry);
  for_each_slot(changed, [&](Slot slot) {
    if (((machine.value(slot) ^ frame.entry[slot]) & notebook_.judge().preserved_bits(slot)) == 0) {
      changed &= ~slot_bit(slot);
    }
  });
  return changed;
}

void Inspector::follow_resolver(Machine& machine) {
  const std::lock_guard lock(oracle_);
  Address chosen = abi_.wrap(machine.value(abi_.slot_of(abi_.result_register)));
  if (abi_.has_function_descriptors) {
    chosen = machine.read_unsigned(chosen, abi_.address_size, abi_.byte_order).value_or(0);
  }
  oracle_.sites.choose_function_at(abi_.without_mode(chosen));
}

void Inspector::on_overrun(Site& last) {
  const std::lock_guard lock(oracle_);
  RunningFunction& function = *last.function;
  const CodeUnit* next = oracle_.code.unit_at(abi_.without_mode(last.after()));
  if ((next == nullptr || next->origin == Origin::unpublished) &&
      !std::exchange(function.detail().has_overrun, true)) {
    oracle_.scribe.journal().write(
        SourceFault{"runs-past-end", function.name,
                    "execution runs on past its registered end, into code that has no rows",
                    readers_of(function.unit->origin)});
  }
}

void Inspector::note_clobbered(RunningFunction& function, SlotMask slots, Memory& memory) {
  if (function.under_test && (slots & ~function.clobbered.load(std::memory_order_relaxed)) != 0) {
    const std::lock_guard lock(oracle_);
    function.clobbered |= slots;
    oracle_.scribe.journal().write(
        record::Clobbered{oracle_.scribe.announce(function, memory), slots});
  }
}

void Inspector::settle_registers(Machine& machine) {
  CallStack& stack = tracker_.stack();
  const Activation& frame = stack.top();
  const SlotMask changed = changed_registers(frame, machine);
  if (!frame.changes.empty()) {
    const std::lock_guard lock(oracle_);
    notebook_.settle_lost_values(frame, changed, machine.registers(oracle_.preserved));
  }
  if (changed != 0) {
    if (frame.entry_site != nullptr && frame.entry_site->function != nullptr) {
      note_clobbered(*frame.entry_site->function, changed, machine);
    }
    for (const Activation::Change& change : frame.changes) {
      note_clobbered(*change.site->function, changed, machine);
    }
    revise(stack.at(stack.depth() - 2), {.kind = Revision::Kind::callee_changed, .slots = changed});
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
      caller.knowledge().provenance.inherit(callee.knowledge().provenance, lowest);
    }
    return;
  }
  Site& entry = *callee.entry_site;
  if (entry.helper.load(std::memory_order_relaxed) == Site::Helper::unknown) {
    const std::lock_guard lock(oracle_);
    entry.helper = saves_for_caller(oracle_, entry.pc, machine) ? Site::Helper::saves_for_caller
                                                                : Site::Helper::no;
  }
  if (entry.helper.load(std::memory_order_relaxed) == Site::Helper::saves_for_caller ||
      machine.value(sp_) < callee.caller_sp) {
    revise(caller, {Revision::Kind::callee_saved});
  }
}

void Inspector::withdraw(Activation& frame, std::size_t first_change, const char* reason) {
  if (frame.kind == Activation::Kind::assumed && first_change == 0) {
    checks_ -= static_cast<std::int64_t>(std::exchange(frame.checks, 0));
  }
  if (frame.rare) {
    frame.rare->claims.clear();
  }
  if (first_change >= frame.changes.size()) {
    return;
  }
  const std::lock_guard lock(oracle_);
  for (const Activation::Change& change : std::span(frame.changes).subspan(first_change)) {
    notebook_.withdraw(change);
    on_withdrawn(*change.site);
    if (oracle_.hindsight.awaits(*change.site->function)) {
      oracle_.hindsight.forget(*change.site);
    }
    if (change.site->under_test) {
      oracle_.scribe.note_gap(*change.site->function, reason);
    }
  }
  frame.changes.resize(first_change);
}

void Inspector::revise(Activation& frame, const Revision& revision) {
  if (frame.shape == nullptr) {
    frame.own->revise(abi_, revision, frame.caller_sp);
    return;
  }
  const std::size_t hash = mix_hash(reinterpret_cast<std::uintptr_t>(frame.shape),
                                    revision.slots + static_cast<unsigned>(revision.kind));
  RecentRevision& recent = recent_revisions_[hash % recent_revisions_.size()];
  if (recent.before != frame.shape || recent.revision != revision) {
    Knowledge revised = frame.shape->knowledge;
    revised.revise(abi_, revision, shape_caller_sp);
    const std::lock_guard lock(oracle_);
    recent = {frame.shape, revision, oracle_.shapes.find(std::move(revised), shape_caller_sp)};
  }
  frame.shape = recent.after;
}

} // namespace jitrig
