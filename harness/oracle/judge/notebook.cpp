#include "harness/oracle/judge/notebook.hpp"

#include "harness/unwind/trace.hpp"
#include "harness/unwind/trace_evaluation.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {

Notebook::Notebook(Oracle& oracle)
    : oracle_(oracle), abi_(oracle.abi), judge_(abi_), sp_(abi_.slot_of(abi_.stack_pointer)),
      thread_(oracle.scribe.journal().new_id()) {}

void Notebook::forget_all() {
  thread_ = oracle_.scribe.journal().new_id();
  inherited_.push_back(std::exchange(notes_, {}));
}

Note& Notebook::open_note(Site& site, View view, Memory& memory) {
  const auto [entry, is_new] = notes_.try_emplace({site.function, site.pc, view});
  Note& note = entry->second;
  const FoundRow* found = is_new ? &oracle_.row_at(site, view, memory) : nullptr;
  for (Note* each = &note; found != nullptr; each = each->other.get(), found = found->other.get()) {
    each->spot = oracle_.scribe.spot_of(site, view, memory);
    each->spot.readers = found->readers;
    each->found = found;
    each->evidence.declared = found->row;
    each->evidence.missing = found->missing;
    each->other = found->other ? std::make_unique<Note>() : nullptr;
  }
  SiteView& seen = site.body().views[static_cast<std::size_t>(view)];
  seen.thread = thread_;
  return *(seen.note = &note);
}

void Notebook::publish(Note& note) {
  oracle_.scribe.journal().write(record::Observation{
      thread_, note.spot, std::exchange(note.was_clean, note.evidence.is_clean()), note.evidence});
}

Notebook::Outcome Notebook::check(Site& site, View view, const RegisterSet& registers,
                                  Activation& frame, Machine& machine) {
  const FoundRow& found = oracle_.row_at(site, view, machine);
  const Subject subject{site.pc,   view,  site.under_test,   site.function->preserved,
                        registers, frame, frame.knowledge(), machine};
  if (oracle_.hindsight.awaits(*site.function)) [[unlikely]] {
    oracle_.hindsight.keep(site, subject);
  }
  if (found.unknowable) [[unlikely]] {
    oracle_.scribe.announce(*site.function, machine);
    oracle_.scribe.note_gap(*site.function, *found.unknowable);
    return Outcome::not_compared;
  }
  // Unwinders know a signal trampoline that has no rows by its instructions.
  if (!found.row && frame.kind == Activation::Kind::interrupted) {
    return Outcome::not_compared;
  }
  Note& first = note_of(site, view, machine);
  Outcome outcome = Outcome::compared;
  for (Note* note = &first; note != nullptr; note = note->other.get()) {
    outcome = std::max(outcome, check_row(site, subject, *note, frame));
  }
  if (oracle_.options.keeps_samples && site.under_test) [[unlikely]] {
    offer_sample(site, subject, first);
  }
  return outcome;
}

[[gnu::always_inline]] inline Notebook::Outcome
Notebook::check_row(Site& site, const Subject& subject, Note& note, Activation& frame) {
  Evidence& evidence = note.evidence;
  Outcome outcome = Outcome::compared;
  if (!evidence.declared || !evidence.checked || traced_categories != 0 ||
      !judge_.is_surely_right(subject, *evidence.declared, note.recorded)) {
    outcome = compare_fully(site, subject, note, frame);
  }
  if (!evidence.sp_offset_varies &&
      abi_.wrap(judge_.true_cfa(frame) - subject.registers.values[sp_] -
                static_cast<Address>(evidence.truth->cfa.offset)) != 0) [[unlikely]] {
    evidence.sp_offset_varies = true;
    publish(note);
  }
  return outcome;
}

[[gnu::noinline]] Notebook::Outcome Notebook::compare_fully(Site& site, const Subject& subject,
                                                            Note& note, Activation& frame) {
  const PreparedRow* row = note.evidence.declared.get();
  SlotMask wrong = judge_.compare(subject, row);
  if (row != nullptr && traced_categories != 0) {
    trace_evaluation(abi_, *row, frame_address(site, subject.view), subject.registers,
                     judge_.recovered());
  }
  const std::size_t changes = frame.changes.size();
  if ((wrong & ~note.recorded) != 0 && row != nullptr && row->row().follows_chain &&
      judge_.has_lost_pushed_address(subject)) {
    wrong = 0;
    site.body().needs_judge = true;
    oracle_.scribe.note_gap(
        *site.function,
        "at times its return address had left the stack, so no chain could be right");
  }
  if ((wrong & ~note.recorded) != 0 && row != nullptr && row->row().follows_chain &&
      judge_.passes_through_own_links(subject, *row)) {
    // Walking them at every visit would take time in proportion to their number.
    note.recorded |= row->row().claims | slot_bit(cfa_column) | slot_bit(return_address_column);
    oracle_.scribe.note_gap(
        *site.function,
        "it links frames that no call made, so its chain was followed only once there");
  }
  if (const SlotMask spared = wrong != 0 && row != nullptr && calls_own_helper(site)
                                  ? judge_.spared_scratch(subject, *row)
                                  : 0) {
    wrong = 0;
    site.body().needs_judge = true;
    for_each_slot(spared & ~note.warned, [&](Slot slot) {
      frame.changes.push_back({&site, &note, slot});
      note.evidence.mismatches.push_back({.column = slot, .kind = Mismatch::Kind::in_scratch});
    });
    note.warned |= spared;
  }
  if ((wrong & ~note.recorded) != 0 && row != nullptr &&
      frame.kind != Activation::Kind::interrupted && site.under_test) {
    constexpr std::size_t max_claims = 256;
    std::vector<Activation::Claim>& claims = frame.rarities().claims;
    if (claims.size() == max_claims) {
      reject_claims(frame);
    }
    claims.push_back(judge_.describe_claim(subject, *row));
    claims.back().note = &note;
    claims.back().columns = wrong & ~note.recorded;
    if (note.acquitted) {
      return Outcome::compared;
    }
  }
  const bool is_news = !note.evidence.checked || (wrong & ~note.recorded) != 0;
  const bool is_fault = is_news && record(site, subject, note, frame, wrong);
  if (row != nullptr && (wrong & slot_bit(cfa_column)) == 0 &&
      judge_.recovered().lowest_read < judge_.lowest_safe_address(subject)) {
    for (Mismatch& mismatch :
         judge_.describe_reads_below_stack(subject, *row, wrong | note.warned)) {
      note.warned |= slot_bit(mismatch.column);
      frame.changes.push_back({&site, &note, mismatch.column});
      note.evidence.mismatches.push_back(std::move(mismatch));
    }
  }
  if (is_news || frame.changes.size() != changes) {
    publish(note);
  }
  report_unread(site);
  if (is_fault && oracle_.options.keeps_snapshots &&
      !(row != nullptr && row->row().follows_chain &&
        oracle_.options.unwinder.kind == UnwinderKind::cfi)) {
    oracle_.scribe.take_snapshot(site, subject, note.evidence);
  }
  return is_fault ? Outcome::new_fault : Outcome::compared;
}

/// Its author may know which registers such a callee spares.
bool Notebook::calls_own_helper(const Site& site) const {
  const std::optional<Address> target = site.body().instruction.target;
  return target && oracle_.code.unit_at(abi_.without_mode(*target)) == site.function->unit.get();
}

/// Returns whether the table is newly at fault.
bool Notebook::record(Site& site, const Subject& partial, Note& note, Activation& frame,
                      SlotMask wrong) {
  // A copy, since reading more registers may change the set that `partial` refers to.
  const RegisterSet registers =
      partial.view == View::interrupted ? partial.machine.registers(all_slots) : partial.registers;
  const Subject subject{partial.pc, partial.view, partial.under_test, partial.preserved,
                        registers,  frame,        partial.known,      partial.machine};
  Evidence& evidence = note.evidence;
  judge_.describe_truth(subject, evidence);
  if (!std::exchange(evidence.checked, true)) {
    frame.changes.push_back({&site, &note});
  }
  const SlotMask fresh = wrong & ~note.recorded;
  if (fresh == 0) {
    return false;
  }
  note.recorded |= fresh;
  bool is_fault = false;
  const FoundRow& found = *note.found;
  for (Mismatch& mismatch : judge_.describe_mismatches(subject, found, wrong, fresh)) {
    if (found.row && !found.row->row().follows_chain && mismatch.kind != Mismatch::Kind::lost) {
      judge_.compare_neighbours(subject, *found.row, *found.unwinder, site.function->range,
                                mismatch);
    }
    is_fault |= mismatch.kind != Mismatch::Kind::lost;
    frame.changes.push_back({&site, &note, mismatch.column});
    evidence.mismatches.push_back(std::move(mismatch));
  }
  return is_fault;
}

void Notebook::report_unread(const Site& site) {
  if (const SlotMask fresh = judge_.unreadable & ~reported_unreadable_; fresh != 0) {
    reported_unreadable_ |= fresh;
    oracle_.scribe.journal().write(record::UnreadableRegisters{fresh});
  }
  if (const OtherRegister* holder = std::exchange(judge_.unread_holder, nullptr)) {
    oracle_.scribe.note_gap(*site.function,
                            "a rule names " + holder->name + ", which the engines do not read");
  }
}

/// The first visits, and those with a frame of a new size.
void Notebook::offer_sample(const Site& site, const Subject& subject, Note& note) {
  const auto size =
      static_cast<std::uint32_t>(subject.frame.caller_sp - subject.registers.values[sp_]);
  const auto taken = std::span(note.sampled_frame_sizes).first(note.sample_count);
  const std::size_t room = note.sampled_frame_sizes.size();
  if (taken.size() < room / 2 || (taken.size() < room && std::ranges::count(taken, size) == 0)) {
    note.sampled_frame_sizes[note.sample_count++] = size;
    oracle_.scribe.take_sample(site, subject);
  }
}

void Notebook::withdraw(const Activation::Change& change) {
  Note& note = *change.note;
  note.evidence.checked = false;
  note.recorded &= ~slot_bit(change.column);
  note.warned &= ~slot_bit(change.column);
  std::erase_if(note.evidence.mismatches,
                [&](const Mismatch& mismatch) { return mismatch.column == change.column; });
  publish(note);
}

void Notebook::convict(const Activation::Claim& claim, bool is_astray) {
  Note& note = *claim.note;
  std::vector<Mismatch>& mismatches = note.evidence.mismatches;
  const bool was_acquitted = note.acquitted.has_value();
  if (was_acquitted) {
    std::ranges::move(*std::exchange(note.acquitted, {}), std::back_inserter(mismatches));
    note.recorded |= claim.columns;
  }
  if (is_astray) {
    std::erase_if(mismatches, [&](const Mismatch& mismatch) {
      return (claim.columns & slot_bit(mismatch.column)) != 0;
    });
    mismatches.push_back({.column = cfa_column, .kind = Mismatch::Kind::astray});
  }
  if (was_acquitted || is_astray) {
    publish(note);
  }
}

void Notebook::reject_claims(Activation& frame) {
  for (const Activation::Claim& claim : std::exchange(frame.rarities().claims, {})) {
    convict(claim, false);
  }
}

void Notebook::settle_claims(Activation& frame, const RegisterSet& next, bool may_mix) {
  for (const Activation::Claim& claim : std::exchange(frame.rarities().claims, {})) {
    const auto differing = [&](const RegisterSet& truth, SlotMask slots) {
      SlotMask result = slots & ~claim.caller.known;
      for_each_slot(slots & claim.caller.known & truth.known, [&](Slot slot) {
        const std::uint64_t bits =
            slot == return_address_column ? ~Address{0} : judge_.preserved_bits(slot);
        result |=
            ((claim.caller.values[slot] ^ truth.values[slot]) & bits) != 0 ? slot_bit(slot) : 0;
      });
      return result;
    };
    const bool is_new_caller =
        differing(next, claim.checked | slot_bit(return_address_column)) == 0;
    const bool is_mixed = may_mix && (claim.columns & slot_bit(cfa_column)) == 0 &&
                          differing(next, claim.columns) == 0;
    Note& note = *claim.note;
    if (!claim.ends_walk && !is_new_caller && !is_mixed) {
      convict(claim, claim.is_after_load);
    } else if (!note.acquitted) {
      std::vector<Mismatch>& mismatches = note.evidence.mismatches;
      const auto cleared = std::ranges::stable_partition(mismatches, [&](const Mismatch& mismatch) {
        return (claim.columns & slot_bit(mismatch.column)) == 0;
      });
      note.acquitted.emplace(cleared.begin(), cleared.end());
      mismatches.erase(cleared.begin(), cleared.end());
      note.recorded &= ~claim.columns;
      publish(note);
    }
  }
}

void Notebook::settle_lost_values(const Activation& frame, SlotMask changed,
                                  const RegisterSet& now) {
  for (const Activation::Change& change : frame.changes) {
    for (Mismatch& mismatch : change.note->evidence.mismatches) {
      if (mismatch.column != change.column || mismatch.kind != Mismatch::Kind::lost) {
        continue;
      }
      // A value that came back was somewhere after all.
      if ((changed & slot_bit(mismatch.column)) == 0) {
        mismatch.kind = Mismatch::Kind::wrong;
      } else if (now.values[mismatch.column] != frame.return_address) {
        // Otherwise it is a thunk that exists to return the pc in that register.
        mismatch.kind = Mismatch::Kind::not_preserved;
      }
      publish(*change.note);
    }
  }
}

} // namespace jitrig
