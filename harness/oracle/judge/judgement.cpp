#include "harness/oracle/judge/judge.hpp"

namespace jitrig {
namespace {

/// Whether the frame was called from its own function, to a label within that.
bool is_subroutine(const Abi& abi, const Truth& frame, AddressRange function) {
  return frame.inner_entry != function.begin && function.contains(frame.inner_entry) &&
         function.contains(abi.without_mode(frame.return_address));
}

} // namespace

/// Why a row that seems wrong may describe a frame that was built by hand, which no call shows.
Doubt Judge::doubt_frame(const Subject& subject, const PreparedRow& row) {
  if (!row.row().follows_chain) {
    // As when optimised code takes over an interpreter's frame.
    const bool starts_from_link = row.row().cfa.reg == abi_.frame_pointer;
    return starts_from_link && subject.links_own_frames.value_or(false) ? Doubt::links_own_frames
                                                                        : Doubt::none;
  }
  const Truth& frame = subject.frame;
  const Address slot = frame.caller_sp - abi_.address_size;
  const Address own_sp = frame.is_away() ? frame.departure : subject.registers.values[sp_];
  const bool has_pushed_address = !abi_.link_register && frame.kind == Truth::Kind::called;
  if (has_pushed_address &&
      (own_sp > slot || subject.machine.read_unsigned(slot, abi_.address_size, abi_.byte_order) !=
                            frame.return_address)) {
    return Doubt::return_address_left;
  }
  const bool links_own_frames =
      subject.links_own_frames ? *subject.links_own_frames : passes_through_own_links(subject, row);
  return links_own_frames ? Doubt::links_own_frames : Doubt::none;
}

bool Judge::has_led_past_caller(const Subject& subject, const PreparedRow& row) const {
  const Truth::Outer& outer = subject.frame.outer;
  const Slot fp = abi_.slot_of(abi_.frame_pointer);
  const std::optional<Address> stored = recovered_.values.get(return_address_column);
  const bool claims_sp = (row.row().claims & slot_bit(sp_)) != 0;
  const bool rules_fp = (row.ruled() & slot_bit(fp)) != 0;
  return outer.caller_sp != 0 && stored && row.resume_address(*stored) == outer.return_address &&
         (!claims_sp || recovered_.values.get(sp_) == outer.caller_sp) &&
         (rules_fp ? recovered_.values.get(fp) : subject.registers.get(fp))
                 .value_or(outer.frame_pointer) == outer.frame_pointer;
}

Judgement Judge::judge(const Subject& partial, const FoundRow& found, AddressRange function,
                       Said said, bool wants_truth) {
  const PreparedRow* row = found.row.get();
  Judgement judgement{.wrong = compare(partial, row), .evidence = {.declared = found.row}};
  Evidence& evidence = judgement.evidence;
  const bool has_news = (judgement.wrong & ~said.wrong) != 0 && row != nullptr;
  const bool shares_frame = is_subroutine(abi_, partial.frame, function);
  // Every prologue makes a chain skip, which has a diagnosis of its own.
  const bool skip =
      has_news && (shares_frame || !row->row().follows_chain) && has_led_past_caller(partial, *row);
  judgement.skips_caller = skip;
  judgement.said.skips = skip && !said.skips;
  evidence.doubt = has_news && !skip ? doubt_frame(partial, *row) : Doubt::none;
  if (evidence.doubt != Doubt::none) {
    // It can no longer be proved, and to walk its links at every visit would take long.
    judgement.wrong = 0;
    judgement.said.wrong =
        row->row().claims | slot_bit(cfa_column) | slot_bit(return_address_column);
  }
  const bool may_rest_on_scratch =
      judgement.wrong != 0 && row != nullptr && partial.calls_own_helper && !skip;
  if (const SlotMask spared = may_rest_on_scratch ? spared_scratch(partial, *row) : 0) {
    judgement.wrong = 0;
    judgement.rests_on_scratch = true;
    for_each_slot(spared & ~said.warned, [&](Slot slot) {
      evidence.mismatches.push_back({.column = slot, .kind = Mismatch::Kind::in_scratch});
    });
  }
  // A frame that is on another stack has its saves neither above nor below the stack pointer.
  if (row != nullptr && (judgement.wrong & slot_bit(cfa_column)) == 0 && !partial.frame.is_away() &&
      !skip && evidence.doubt == Doubt::none &&
      recovered_.lowest_read < lowest_safe_address(partial)) {
    std::ranges::move(describe_reads_below_stack(partial, *row, judgement.wrong | said.warned),
                      std::back_inserter(evidence.mismatches));
  }
  for (const Mismatch& warning : evidence.mismatches) {
    judgement.said.warned |= slot_bit(warning.column);
  }
  SlotMask fresh = judgement.wrong & ~said.wrong;
  judgement.said.wrong |= skip ? 0 : fresh;
  if (judgement.said.skips && shares_frame) {
    evidence.mismatches.push_back({.column = cfa_column, .kind = Mismatch::Kind::shares_frame});
  }
  fresh = skip && (shares_frame || said.skips) ? 0 : fresh;
  if (!wants_truth && judgement.said == Said{}) {
    return judgement;
  }

  // A copy, since reading more registers may change the set that `partial` refers to.
  const RegisterSet registers =
      partial.view == View::interrupted ? partial.machine.registers(all_slots) : partial.registers;
  const Subject subject{partial.pc, partial.view,  partial.is_chosen, partial.preserved,
                        registers,  partial.frame, partial.known,     partial.machine};
  evidence.checked = true;
  describe_truth(subject, evidence);
  for (Mismatch& mismatch : fresh != 0 ? describe_mismatches(subject, found, judgement.wrong, fresh)
                                       : std::vector<Mismatch>{}) {
    if (row != nullptr && found.unwinder != nullptr && !row->row().follows_chain &&
        mismatch.kind != Mismatch::Kind::lost) {
      compare_neighbours(subject, *row, *found.unwinder, function, mismatch);
    }
    mismatch.skips_caller = skip;
    evidence.mismatches.push_back(std::move(mismatch));
  }
  return judgement;
}

Claim Judge::describe_claim(const Subject& subject, const PreparedRow& row, SlotMask columns) {
  const bool ends_walk =
      recovered_.stop && recovered_.stop->reason == UnwindStop::Reason::outermost_frame;
  Claim claim{.columns = columns,
              .ends_walk = ends_walk,
              .is_after_load = subject.frame.has_loaded_sp,
              .checked = comparable_slots(subject, row) | (row.row().claims & slot_bit(sp_)),
              .caller = recovered_.values};
  for_each_slot(claim.checked & ~row.ruled() & ~slot_bit(sp_),
                [&](Slot slot) { claim.caller.set(slot, subject.machine.value(slot)); });
  claim.caller.values[return_address_column] =
      row.resume_address(claim.caller.values[return_address_column]);
  return claim;
}

bool Judge::is_borne_out(const Claim& claim, const RegisterSet& next, bool may_mix) const {
  const auto agrees_in = [&](SlotMask slots) {
    bool agrees = (slots & ~claim.caller.known) == 0;
    for_each_slot(slots & claim.caller.known & next.known, [&](Slot slot) {
      const std::uint64_t bits = slot == return_address_column ? ~Address{0} : preserved_bits(slot);
      agrees &= ((claim.caller.values[slot] ^ next.values[slot]) & bits) == 0;
    });
    return agrees;
  };
  const bool is_new_caller = agrees_in(claim.checked | slot_bit(return_address_column));
  const bool is_mixed =
      may_mix && (claim.columns & slot_bit(cfa_column)) == 0 && agrees_in(claim.columns);
  return claim.ends_walk || is_new_caller || is_mixed;
}

} // namespace jitrig
