#include "harness/oracle/judge/notebook.hpp"

#include "harness/oracle/judge/witness.hpp"
#include "harness/unwind/trace.hpp"
#include "harness/unwind/trace_evaluation.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {

Notebook::Notebook(const Abi& abi, const CodeMap& code, const RowFinder& rows, Scribe& scribe,
                   Judge& judge, bool keeps_snapshots)
    : abi_(abi), code_(code), rows_(rows), scribe_(scribe), judge_(judge),
      keeps_snapshots_(keeps_snapshots), sp_(abi.slot_of(abi.stack_pointer)),
      thread_(scribe.new_id()) {}

SlotMask Notebook::inputs(Site& site, Memory& memory) {
  const FoundRow* found = rows_.at(site, View::interrupted, memory);
  if (found == nullptr || found->unknowable) {
    return 0;
  }
  // Recording the truth needs them all.
  if (!note_of(site, View::interrupted, memory).evidence.checked || found->other) {
    return all_slots;
  }
  const PreparedRow* row = found->row.get();
  const SlotMask preserved = site.instance->preserved;
  return row == nullptr ? preserved : (preserved & ~row->ruled()) | row->inputs();
}

Note& Notebook::open_note(Site& site, View view, Memory& memory) {
  Note& note = site.instance->workings().notes[{thread_, site.pc, view}];
  const FoundRow* found = note.id == 0 ? rows_.at(site, view, memory) : nullptr;
  for (Note* each = &note; found != nullptr; each = each->other.get(), found = found->other.get()) {
    each->id = scribe_.new_id();
    each->spot = scribe_.spot_of(site, view, memory);
    each->spot.readers = found->readers;
    each->found = found;
    each->other = found->other ? std::make_unique<Note>() : nullptr;
  }
  SiteView& seen = site.body().from(view);
  seen.thread = thread_;
  seen.note = &note;
  return note;
}

void Notebook::publish(Note& note) {
  const bool was_clean = std::exchange(note.was_clean, note.evidence.is_clean());
  scribe_.write(record::Judgement{note.id, note.spot, was_clean, note.evidence});
}

Notebook::Outcome Notebook::check(Site& site, const Subject& subject, Activation& frame) {
  const FoundRow* found = rows_.at(site, subject.view, subject.machine);
  if (found != nullptr && found->unknowable) [[unlikely]] {
    scribe_.note_unchecked(site, *found->unknowable, subject.machine);
  }
  // Unwinders know a signal trampoline that has no rows by its instructions.
  if (found == nullptr || found->unknowable ||
      (!found->row && frame.kind == Truth::Kind::interrupted)) {
    return Outcome::not_compared;
  }
  const Address depth = judge_.true_cfa(frame) - subject.registers.values[sp_];
  Outcome outcome = Outcome::compared;
  for (Note* note = &note_of(site, subject.view, subject.machine); note != nullptr;
       note = note->other.get()) {
    Evidence& evidence = note->evidence;
    note->has_just_skipped = false;
    if (!evidence.declared || !evidence.checked || traced_categories != 0 ||
        !judge_.is_surely_right(subject, *evidence.declared, note->said.wrong)) {
      outcome = std::max(outcome, compare_fully(site, subject, *note, frame));
    }
    if (evidence.checked && !evidence.sp_offset_varies &&
        abi_.wrap(depth - static_cast<Address>(evidence.truth->cfa.offset)) != 0) [[unlikely]] {
      evidence.sp_offset_varies = true;
      publish(*note);
    }
  }
  return outcome;
}

[[gnu::noinline]] Notebook::Outcome Notebook::compare_fully(Site& site, Subject subject, Note& note,
                                                            Activation& frame) {
  constexpr std::uint64_t max_snapshot_bytes = std::uint64_t{1} << 28U;
  const std::optional<Address> target = site.body().instruction.target;
  subject.calls_own_helper = subject.view == View::from_callee && target &&
                             code_.unit_at(abi_.without_mode(*target)) == site.instance->unit.get();
  const Said said = note.acquitted ? Said{all_slots, all_slots, true} : note.said;
  const Judgement judgement =
      judge_.judge(subject, *note.found, site.instance->range, said, !note.evidence.checked);
  const PreparedRow* row = note.found->row.get();
  if (row != nullptr && traced_categories != 0) {
    trace_evaluation(abi_, *row, frame_address(site.pc, site.return_distance, subject.view),
                     subject.registers, judge_.recovered());
  }
  note.has_just_skipped = judgement.skips_caller;
  site.body().needs_judge |= judgement.rests_on_scratch;
  if (const SlotMask fresh = judgement.wrong & ~note.said.wrong;
      fresh != 0 && row != nullptr && frame.kind != Truth::Kind::interrupted && site.is_chosen) {
    add_claim(site, subject, fresh, note, frame);
  }
  report_unread(site, subject.machine);
  const Evidence& news = judgement.evidence;
  if (!news.checked) {
    return Outcome::compared;
  }

  if (!note.evidence.checked || news.doubt != Doubt::none) {
    frame.changes.push_back({.site = &site, .note = &note});
  }
  bool is_fault = false;
  for (const Mismatch& mismatch : news.mismatches) {
    frame.changes.push_back({.site = &site, .note = &note, .column = mismatch.column});
    is_fault |= is_table_fault(mismatch);
  }
  note.said = {note.said.wrong | judgement.said.wrong, note.said.warned | judgement.said.warned,
               note.said.skips || judgement.said.skips};
  merge(note.evidence, news);
  publish(note);
  if (is_fault && keeps_snapshots_ && snapshot_bytes_ < max_snapshot_bytes) {
    if (auto snapshot = take_snapshot(abi_, note.spot, subject, news)) {
      snapshot_bytes_ += sizeof(record::Snapshot) + snapshot->stack.size();
      scribe_.write(std::move(snapshot));
    }
  }
  return is_fault ? Outcome::new_fault : Outcome::compared;
}

void Notebook::add_claim(const Site& site, const Subject& subject, SlotMask columns, Note& note,
                         Activation& frame) {
  constexpr std::size_t max_claims = 256;
  std::vector<Claim>& claims = frame.rarities().claims;
  if (claims.size() == max_claims) {
    reject_claims(frame);
  }
  claims.push_back(judge_.describe_claim(subject, *note.found->row, columns));
  claims.back().note = &note;
  claims.back().site = &site;
}

void Notebook::report_unread(const Site& site, Memory& memory) {
  if (const SlotMask fresh = judge_.unreadable & ~reported_unreadable_; fresh != 0) {
    reported_unreadable_ |= fresh;
    scribe_.write(record::UnreadableRegisters{fresh});
  }
  if (const OtherRegister* holder = judge_.unread_holder) {
    judge_.unread_holder = nullptr;
    scribe_.note_unchecked(site, "a rule names " + holder->name + ", which the engines do not read",
                           memory);
  }
}

void Notebook::withdraw(const Activation::Change& change) {
  Note& note = *change.note;
  note.evidence.checked = false;
  note.said.wrong &= note.evidence.doubt != Doubt::none ? 0 : ~slot_bit(change.column);
  note.said.warned &= ~slot_bit(change.column);
  note.said.skips &= change.column != cfa_column;
  note.evidence.doubt = Doubt::none;
  std::erase_if(note.evidence.mismatches,
                [&](const Mismatch& mismatch) { return mismatch.column == change.column; });
  publish(note);
}

void Notebook::convict(const Claim& claim, bool is_astray) {
  Note& note = *claim.note;
  const bool was_acquitted = note.acquitted.has_value();
  if (was_acquitted) {
    std::ranges::move(*note.acquitted, std::back_inserter(note.evidence.mismatches));
    note.acquitted.reset();
    note.said.wrong |= claim.columns;
  }
  if (is_astray) {
    mark_astray(note.evidence, claim.columns);
  }
  if (was_acquitted || is_astray) {
    publish(note);
  }
}

void Notebook::reject_claims(Activation& frame) {
  for (const Claim& claim : std::exchange(frame.rarities().claims, {})) {
    convict(claim, false);
  }
}

void Notebook::settle_claims(Activation& frame, const RegisterSet& next, bool is_on_same_stack) {
  // An unwinder has a callee fill its slots for the frame that it lands in. From then on, the old
  // caller's values are nowhere.
  bool is_rewritten = false;
  for (const Claim& claim : std::exchange(frame.rarities().claims, {})) {
    Note& note = *claim.note;
    is_rewritten |= is_on_same_stack && claim.is_overwritten;
    const bool is_borne_out = judge_.is_borne_out(claim, next, is_on_same_stack);
    const auto is_unclaimed = [&](const Mismatch& mismatch) {
      return (claim.columns & slot_bit(mismatch.column)) == 0;
    };
    if (!is_borne_out && !is_rewritten) {
      convict(claim, claim.is_after_load);
    } else if (!note.acquitted || !std::ranges::all_of(note.evidence.mismatches, is_unclaimed)) {
      note.evidence.doubt = is_borne_out ? note.evidence.doubt : Doubt::rewritten;
      std::vector<Mismatch>& mismatches = note.evidence.mismatches;
      const auto cleared = std::ranges::stable_partition(mismatches, is_unclaimed);
      // A call has one claim from when it was made, and may have another from its return.
      std::vector<Mismatch> acquitted = note.acquitted.value_or(std::vector<Mismatch>());
      acquitted.insert(acquitted.end(), cleared.begin(), cleared.end());
      note.acquitted = std::move(acquitted);
      mismatches.erase(cleared.begin(), cleared.end());
      note.said.wrong &= ~claim.columns;
      publish(note);
    }
  }
}

void Notebook::settle_lost_values(const Activation& frame, const Return& how) {
  for (const Activation::Change& change : frame.changes) {
    for (Mismatch& mismatch :
         change.note != nullptr ? change.note->evidence.mismatches : std::span<Mismatch>()) {
      const bool is_news = mismatch.column == change.column && settle_lost_value(mismatch, how);
      if (is_news) {
        publish(*change.note);
      }
    }
  }
}

} // namespace jitrig
