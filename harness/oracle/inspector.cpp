#include "harness/oracle/inspector.hpp"

#include "harness/oracle/checks/vectors.hpp"

#include <utility>

namespace jitrig {

Inspector::Inspector(Oracle& oracle, bool sees_unchosen_code)
    : oracle_(oracle), abi_(oracle.abi), lock_(oracle.options.lock), scribe_(oracle.scribe),
      sp_(abi_.slot_of(abi_.stack_pointer)), preserved_(oracle.instances.preserved()),
      visit_limit_(oracle.options.visit_limit != 0 ? oracle.options.visit_limit
                                                   : ~std::uint64_t{0}),
      tracker_(abi_, oracle.shapes, preserved_, oracle.parked, lock_, *this, sees_unchosen_code),
      judge_(abi_),
      notebook_(abi_, oracle.code, oracle.rows, scribe_, judge_, oracle.options.keeps_snapshots),
      witness_(abi_, oracle.rows, scribe_, judge_, oracle.options.keeps_snapshots),
      stack_ends_(oracle.sites, oracle.rows, oracle.files, oracle.parked, scribe_, judge_),
      throws_(oracle.code, oracle.instances, oracle.rows, scribe_, judge_, abi_),
      notes_calls_(oracle.instances.chooser().chooses_by_name()) {}

void Inspector::report_checks() {
  // Another thread may ask on this one's behalf, as the process ends.
  const std::int64_t checks = std::atomic_ref(checks_).load(std::memory_order_relaxed);
  if (checks != reported_checks_) {
    scribe_.write(record::Checks{checks - std::exchange(reported_checks_, checks)});
  }
}

void Inspector::finish() {
  const Locked locked(lock_);
  tracker_.finish();
  send_openings();
  scribe_.report_visits();
  report_checks();
}

void Inspector::first_visit(Site& site, Machine& machine) {
  scribe_.note_run(site, machine);
  Instance::Detail& detail = site.instance->detail();
  if (!detail.has_run && site.instance->unit->origin == Origin::jit_interface) {
    detail.has_run = true;
    halt(Halt::Reason::first_run, site, View::interrupted, machine);
  }
  if (const Address address = abi_.without_mode(site.pc);
      oracle_.requested_halts.contains(address)) {
    oracle_.requested_halts.erase(address);
    halt(Halt::Reason::requested, site, View::interrupted, machine);
  }
}

void Inspector::halt(Halt::Reason reason, Site& site, View view, Machine& machine) {
  if (!oracle_.options.on_halt) {
    return;
  }
  Halt halt{reason, scribe_.spot_of(site, view, machine)};
  if (reason == Halt::Reason::fault) {
    halt.columns = notebook_.note_of(site, view, machine).said.wrong;
    halt.callers = tracker_.true_callers(view == View::interrupted ? 1 : 2);
  }
  for (const Address address : oracle_.options.on_halt(halt, machine)) {
    oracle_.requested_halts.insert(address);
  }
}

void Inspector::note_missing_truth(const Site& site, Memory& memory) {
  scribe_.note_unchecked(
      site,
      tracker_.stack().top().is_first
          ? "it is the outermost frame, so there is no caller to compare"
          : "it ran on a stack whose frames are not known, such as one that was built by hand",
      memory);
}

bool Inspector::check(Site& site, View view, const RegisterSet& registers, std::size_t depth,
                      Machine& machine) {
  Activation& frame = tracker_.with_surroundings(depth);
  const Subject subject = subject_of(site, view, registers, frame, machine);
  if (site.instance->is_observed) [[unlikely]] {
    const bool is_kept = witness_.observe(site, subject, frame);
    if (!is_kept && site.is_unpublished && view == View::interrupted) {
      scribe_.count_visit(site);
    }
  }
  const Notebook::Outcome outcome = notebook_.check(site, subject, frame);
  if (outcome == Notebook::Outcome::new_fault) [[unlikely]] {
    halt(Halt::Reason::fault, site, view, machine);
  }
  return outcome != Notebook::Outcome::not_compared;
}

bool Inspector::check_instruction(Site& site, const RegisterSet& registers, Machine& machine) {
  Activation& frame = tracker_.stack().top();
  if (!abi_.link_register && frame.kind == Truth::Kind::called &&
      registers.values[sp_] == frame.caller_sp) [[unlikely]] {
    frame.knowledge().has_popped_return_address = true;
  }
  const bool is_compared =
      check(site, View::interrupted, registers, tracker_.stack().depth() - 1, machine);
  if (is_compared) {
    ++frame.checks;
    ++checks_;
  }
  return is_compared;
}

void Inspector::apply_effects(const Site& site, const RegisterSet& before, bool maybe) {
  Knowledge& known = tracker_.stack().top().knowledge();
  if (known.sight < Sight::blind) {
    const Instruction& instruction = site.body().instruction;
    known.provenance.apply(abi_, instruction, before, maybe, site.is_chosen);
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
    // A stub that is chosen is checked whatever its handler goes on to call.
    if (const Instance* stub = oracle_.instances.at(*trampoline);
        stub != nullptr && stub->is_chosen) {
      CallStack& stack = tracker_.stack();
      stack_ends_.check_signal_stub(stack.top(), stack.at(stack.depth() - 2), machine);
    }
  }
}

bool Inspector::check_call_site(std::size_t depth, Machine& machine) {
  const Locked locked(lock_);
  Activation& callee = tracker_.stack().at(depth);
  Site& call = *callee.call_site;
  const SiteBody& body = oracle_.sites.body_of(call, machine);
  if (body.visits > visit_limit_ && call.is_chosen) {
    return false;
  }
  return check(call, View::from_callee, callee.entry.unpack(), depth - 1, machine);
}

void Inspector::check_stack_end(std::size_t depth, Machine& machine) {
  CallStack& stack = tracker_.stack();
  Activation& frame = stack.at(depth);
  const bool is_started = frame.kind == Activation::Kind::started;
  // A fiber's first function is looked at from its first call, since its rows may end the walk.
  if (is_started && depth + 1 == stack.depth()) {
    frame.caller_checked = false;
    return;
  }
  const Activation& callee = is_started ? stack.at(depth + 1) : frame;
  if (callee.call_site != nullptr &&
      !callee.call_site->has_been_walked.load(std::memory_order_relaxed)) {
    const Locked locked(lock_);
    callee.call_site->has_been_walked = true;
    stack_ends_.check_first_frame(callee, is_started ? &frame : nullptr, machine);
  }
}

void Inspector::note_call(Instance& callee, Site& call, Memory& memory) {
  Instance& caller = *call.instance;
  std::atomic<Id>* latest = call.has_body() ? &call.body().noted_callee : nullptr;
  const auto hash = [&] { return mix_hash(mix_hash(0, callee.id), caller.id); };
  if (&callee == &caller || (callee.id != 0 && latest != nullptr &&
                             latest->load(std::memory_order_relaxed) == callee.id)) {
    return;
  }
  if (callee.id == 0 || caller.id == 0 || !noted_.contains(hash())) {
    const Locked locked(lock_);
    scribe_.write(record::Call{scribe_.announce(callee, memory), scribe_.announce(caller, memory)});
    noted_.insert(hash());
  }
  if (latest != nullptr) {
    latest->store(callee.id, std::memory_order_relaxed);
  }
}

void Inspector::on_chosen_call(const Site& chosen, Machine& machine) {
  CallStack& stack = tracker_.stack();
  const Site* inner = &chosen; // The latest site that is known to be in the callee.
  for (std::size_t depth = stack.depth() - 1; !stack.at(depth).caller_checked; --depth) {
    Activation& callee = stack.at(depth);
    Activation& caller = stack.at(depth - 1);
    Site* call = callee.call_site;
    callee.caller_checked = true;
    if (callee.kind == Activation::Kind::started ||
        (caller.is_first && !caller.is_under_start && call != nullptr)) {
      check_stack_end(depth, machine);
    } else if (caller.kind == Activation::Kind::interrupted && call == nullptr) {
      const Locked locked(lock_);
      stack_ends_.check_signal_stub(callee, caller, machine);
    }
    if (call == nullptr || call->instance == nullptr || !caller.has_truth()) {
      continue;
    }
    // Only at the end is it known whether a name or a jitdump makes the callee chosen.
    if ((notes_calls_ || oracle_.instances.expects_records(Origin::jitdump)) &&
        (!call->is_chosen || call->is_unpublished)) {
      note_call(*inner->instance, *call, machine);
    }
    inner = call;
    if (!callee.entry_site->starts_function && caller.call_site != nullptr &&
        caller.call_site->instance != nullptr &&
        caller.call_site->instance == callee.entry_site->instance) [[unlikely]] {
      note_habits(call, {.continues_caller = true}, machine);
    }
    if (caller.rare && call == &chosen) [[unlikely]] {
      inspect_vectors(*call, View::from_callee, machine);
    }
    const bool is_compared = check_call_site(depth, machine);
    // Where the tables hold at call sites only, these are the instructions that count.
    if (const FoundRow* found = is_compared ? call->body().from(View::interrupted).found : nullptr;
        call->is_chosen && found != nullptr && found->unknowable) {
      ++caller.checks;
      ++checks_;
    }
  }
}

void Inspector::inspect_vectors(Site& site, View view, Machine& machine) {
  CallStack& stack = tracker_.stack();
  const bool is_in_callee = view == View::from_callee;
  Activation& frame = stack.at(stack.depth() - (is_in_callee ? 2 : 1));
  if (!frame.has_truth() || oracle_.rows.kind() != UnwinderKind::cfi) {
    return;
  }
  if (site.starts_function && !is_in_callee && (!frame.rare || frame.rare->vectors.empty())) {
    frame.rarities().vectors = read_vectors(abi_, machine);
  }
  if (!frame.rare || frame.rare->vectors.empty() || !site.instance->uses_vectors) {
    return;
  }
  // The rows for a stop were found before the instruction could run.
  const FoundRow* rows = site.body().from(View::interrupted).found;
  if (is_in_callee || rows == nullptr) {
    const Locked locked(lock_);
    rows = oracle_.rows.find(site, view, machine);
  }
  const RegisterSet registers =
      is_in_callee ? stack.top().entry.unpack() : machine.registers(all_slots);
  for (record::VectorFault& fault :
       check_vectors(abi_, {site, view, registers, frame, frame.rare->vectors, machine}, *rows)) {
    const std::size_t hash = mix_hash(std::hash<std::string>{}(fault.message),
                                      mix_hash(site.instance->id, 2 * site.pc + is_in_callee));
    if (!noted_.contains(hash)) {
      const Locked locked(lock_);
      const Readers readers = fault.spot.readers;
      fault.spot = scribe_.spot_of(site, view, machine);
      fault.spot.readers = readers;
      scribe_.write(std::move(fault));
      noted_.insert(hash);
    }
  }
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
    const Locked locked(lock_);
    const bool is_jump =
        revision.kind == Revision::Kind::tail_call || revision.kind == Revision::Kind::handed_over;
    recent = {frame.shape, revision,
              oracle_.shapes.find(revised, shape_caller_sp,
                                  is_jump ? frame.shape->held : std::span<const ValueCheck>())};
  }
  frame.shape = recent.after;
}

} // namespace jitrig
