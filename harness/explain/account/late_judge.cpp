#include "harness/explain/account/late_judge.hpp"

#include "harness/oracle/judge/invariants.hpp"
#include "harness/oracle/judge/witness.hpp"

#include <ranges>

namespace jitrig {
namespace {

/// Those of the instruction that was at `offset` under the attachment's record, up to its end.
std::span<const record::Observation> observations_for(const Attachment& attachment,
                                                      std::uint32_t offset, View view) {
  const auto all_from = [&](View side) -> std::span<const record::Observation> {
    return std::ranges::equal_range(
        attachment.history->observations, FunctionRecord::Where{offset, side}, {},
        [](const record::Observation& each) {
          return FunctionRecord::Where{each.spot.offset, each.spot.view};
        });
  };
  std::uint32_t since = 0;
  for (const record::Observation& each : all_from(View::interrupted)) {
    since = each.is_first && each.version <= attachment.last_version ? each.version : since;
    if (each.version >= attachment.first_version) {
      break;
    }
  }
  const std::span<const record::Observation> all = all_from(view);
  return {
      std::ranges::lower_bound(all, since, {}, &record::Observation::version),
      std::ranges::upper_bound(all, attachment.last_version, {}, &record::Observation::version)};
}

} // namespace

Replay::Replay(const Abi& abi, const record::Observation& observation, Address pc, bool is_chosen,
               SlotMask preserved)
    : registers_(observation.registers.unpack()), readable_(registers_),
      machine_(pc | observation.mode, readable_, observation.frame->stack),
      subject_{.pc = pc | observation.mode,
               .view = observation.spot.view,
               .is_chosen = is_chosen,
               .preserved = preserved,
               .registers = registers_,
               .frame = observation.frame->truth,
               .known = *observation.knowledge,
               .machine = machine_,
               .links_own_frames = observation.links_own_frames} {
  // A callee has its caller's scratch registers no longer, which is not for want of reading them.
  if (observation.spot.view == View::from_callee) {
    readable_.known = low_bits(static_cast<unsigned>(abi.registers.size()));
  }
}

/// Those whose rule, in the latest comparison, read a slot of the frame that may hold their value,
/// but that was not kept.
SlotMask LateJudge::columns_not_kept(const Subject& subject) const {
  const Recovered& recovered = judge_.recovered();
  const AddressRange frame{judge_.lowest_safe_address(subject), top_of_frame(abi_, subject).end};
  SlotMask columns = 0;
  for_each_slot(recovered.lack_memory & ~slot_bit(cfa_column), [&](Column column) {
    const Place& place = recovered.places[column];
    if (frame.contains(place.address) && !subject.known.provenance.refutes(column, place)) {
      columns |= slot_bit(column);
    }
  });
  return columns;
}

Evidence LateJudge::judge_visit(const Instance& described, const FoundRow& found,
                                const Subject& subject, const record::Outcome* outcome) {
  Judgement judgement = judge_.judge(subject, found, described.range, {}, true);
  Evidence& evidence = judgement.evidence;
  if (judgement.wrong == 0 || !found.row) {
    return evidence;
  }
  const auto doubt = [&](SlotMask columns, Doubt why) {
    std::erase_if(evidence.mismatches, [&](const Mismatch& mismatch) {
      return (columns & slot_bit(mismatch.column)) != 0;
    });
    evidence.doubt = why;
  };
  const bool lacks_cfa = (judge_.recovered().lack_memory & slot_bit(cfa_column)) != 0;
  if (const SlotMask columns = lacks_cfa ? all_slots : columns_not_kept(subject);
      columns != 0 && !found.row->row().follows_chain) {
    doubt(columns, Doubt::row_reads_more);
  }
  if (outcome != nullptr && outcome->kind == record::Outcome::Kind::returned) {
    for (Mismatch& mismatch : evidence.mismatches) {
      settle_lost_value(mismatch, outcome->how);
    }
  } else if (outcome != nullptr && subject.is_chosen) {
    const Claim claim = judge_.describe_claim(subject, *found.row, judgement.wrong);
    if (judge_.is_borne_out(claim, outcome->next.unpack(),
                            outcome->kind == record::Outcome::Kind::left_on_same_stack)) {
      doubt(claim.columns, Doubt::switched);
    } else if (claim.is_after_load) {
      mark_astray(evidence, claim.columns);
    }
  }
  return evidence;
}

/// Only the call's stack pointer, frame pointer and return address are known, and later visits in
/// that call were not kept. That is enough to find a chain wrong, and not to prove it.
Evidence LateJudge::judge_proved_call(const Instance& described, const FoundRow& found, Spot spot,
                                      record::Observation observation) {
  const TargetRegisters& caller = histories_.outcome_of(observation)->next;
  const Slot sp = abi_.slot_of(abi_.stack_pointer);
  const AddressRange frame{observation.registers[sp], caller[sp]};
  if (!found.row || !found.row->row().follows_chain || observation.frame->truth.is_away() ||
      frame.begin >= frame.end) {
    return {};
  }
  observation.frame = std::make_shared<record::Observation::Frame>(
      record::Observation::Frame{.truth = {.kind = Truth::Kind::called,
                                           .return_address = caller[return_address_column],
                                           .caller_sp = caller[sp],
                                           .entry = caller},
                                 .stack = observation.frame->stack});
  Knowledge blind;
  blind.lose_sight(Sight::blind);
  observation.knowledge = std::make_shared<Knowledge>(std::move(blind));
  observation.links_own_frames =
      frame.contains(observation.registers[abi_.slot_of(abi_.frame_chain->head)]);
  const Replay replay(abi_, observation, described.range.begin + spot.offset, described.is_chosen,
                      described.preserved);
  Evidence evidence = judge_visit(described, found, replay.subject(), nullptr);
  if (evidence.doubt != Doubt::return_address_left) { // That one excuses what follows.
    evidence.doubt = Doubt::proved_call;
  }
  return evidence;
}

Evidence LateJudge::judge_spot(const Instance& described, const FoundRow& found, Spot spot,
                               Observations observations, std::uint32_t first_version,
                               Findings& findings) {
  // Those of an earlier record stand in only where no later visit differed from them.
  auto ordinary = observations | std::views::filter([&](const record::Observation& each) {
                    return !histories_.is_of_proved_call(each);
                  });
  if (ordinary.empty()) {
    return judge_proved_call(described, found, spot, observations.back());
  }
  const bool has_own = std::ranges::any_of(
      ordinary, [&](const record::Observation& each) { return each.version >= first_version; });
  const bool is_table = found.row && !found.row->row().follows_chain;
  Evidence all;
  std::optional<Invariants> invariants;
  SlotMask compared = slot_bit(return_address_column) | slot_bit(abi_.slot_of(abi_.stack_pointer));
  for (const record::Observation& observation : ordinary) {
    const Replay replay(abi_, observation, described.range.begin + spot.offset, described.is_chosen,
                        described.preserved);
    const Subject& subject = replay.subject();
    if (is_table && invariants) {
      invariants->narrow(abi_, subject);
    } else if (is_table) {
      invariants.emplace().start(abi_, subject);
    }
    if (has_own && observation.version < first_version) {
      continue;
    }
    const Evidence evidence =
        judge_visit(described, found, subject, histories_.outcome_of(observation));
    merge(all, evidence);
    if (takes_snapshots_ && (is_table || rows_.kind() != UnwinderKind::cfi) &&
        std::ranges::any_of(evidence.mismatches, is_table_fault)) {
      findings.snapshots.push_back(take_snapshot(abi_, spot, subject, evidence));
    }
    compared |= is_table ? judge_.comparable_slots(subject, *found.row) : 0;
  }
  // A wrong CFA is the whole verdict: all that the row reads from there is wrong with it.
  if (std::ranges::any_of(all.mismatches, [](const Mismatch& mismatch) {
        return mismatch.column == cfa_column && is_table_fault(mismatch);
      })) {
    all.doubt = all.doubt == Doubt::row_reads_more ? Doubt::none : all.doubt;
    return all;
  }
  for (const Mismatch& mismatch : all.mismatches) {
    compared &= is_table_fault(mismatch) ? ~slot_bit(mismatch.column) : all_slots;
  }
  if (is_table && !invariants->cover(abi_, *found.row, compared)) {
    all.doubt = std::max(all.doubt, Doubt::row_reads_more);
  }
  return all;
}

void LateJudge::judge(Instance& described, const Attachment& attachment, Findings& findings) {
  const History& history = *attachment.history;
  const std::array code{MemoryPiece{described.range.begin, attachment.record->publication.code}};
  PieceMemory memory(code);
  for (const std::uint32_t own_offset : attachment.offsets) {
    const Address address = history.instance.range.begin + own_offset;
    const std::uint64_t offset = address - described.range.begin;
    const bool has_overflowed = histories_.has_overflowed(history, own_offset);
    if (has_overflowed) {
      findings.unchecked.push_back({0, offset, describe(Doubt::too_many_observations)});
    }
    for (const View view : {View::interrupted, View::from_callee}) {
      const Observations observations = observations_for(attachment, own_offset, view);
      if (observations.empty() || (view == View::interrupted && !described.is_chosen)) {
        continue;
      }
      const record::Observation& first = observations.front();
      const FoundRow& found = rows_.find(
          described, frame_address(address | first.mode, first.return_distance, view), memory);
      if (found.unknowable) {
        findings.unchecked.push_back({0, offset, *found.unknowable});
        continue;
      }
      const Spot spot{.offset = offset, .view = view, .readers = found.readers};
      Evidence evidence =
          judge_spot(described, found, spot, observations, attachment.first_version, findings);
      evidence.doubt = has_overflowed ? Doubt::too_many_observations : evidence.doubt;
      if (evidence.checked) {
        findings.judgements.push_back({first.id, spot, false, std::move(evidence)});
      }
    }
  }
}

} // namespace jitrig
