#include "harness/oracle/evidence.hpp"

#include <algorithm>
#include <tuple>

namespace jitrig {
namespace {

/// Of two mismatches in one column, the lesser is kept.
auto rank(const Mismatch& mismatch) {
  const std::optional<RegisterRule>& actual = mismatch.actual;
  return std::tuple(is_table_fault(mismatch)                ? 0
                    : mismatch.kind != Mismatch::Kind::lost ? 1
                                                            : 2,
                    mismatch.skips_caller, mismatch.kind, !actual, actual ? actual->value : 0,
                    std::abs(mismatch.cfa_error), mismatch.cfa_error);
}

bool is_about_the_same(const Mismatch& one, const Mismatch& other) {
  return one.column == other.column &&
         (one.kind == Mismatch::Kind::below_stack) == (other.kind == Mismatch::Kind::below_stack);
}

} // namespace

std::string describe(Doubt doubt) {
  switch (doubt) {
  case Doubt::proved_call:
    return "its first call did not look like one";
  case Doubt::return_address_left:
    return "at times its return address had left the stack, so no chain could be right";
  case Doubt::links_own_frames:
    return "it links frames that no call made, so its chain was followed only once there";
  case Doubt::row_reads_more:
    return "its row in a jitdump reads more of the frame than was kept of each visit";
  case Doubt::switched:
    return "it leaves its frame by a switch, which was followed only once there";
  case Doubt::rewritten:
    return "its saves were overwritten for the frame that it lands in, so no table could be right";
  case Doubt::too_many_observations:
    return "it ran past the limit on the observations that are kept for perf's files";
  case Doubt::none:
    break;
  }
  return "";
}

void merge(Evidence& into, const Evidence& other) {
  if (!into.checked && into.mismatches.empty()) {
    into = other;
    return;
  }
  const Evidence before = into;
  if (other.mismatches.size() > before.mismatches.size()) {
    into = other;
    into.mismatches = before.mismatches;
  }
  for (const Mismatch& mismatch : other.mismatches) {
    const auto same = std::ranges::find_if(
        into.mismatches, [&](const Mismatch& kept) { return is_about_the_same(kept, mismatch); });
    if (same == into.mismatches.end()) {
      into.mismatches.push_back(mismatch);
    } else if (rank(mismatch) < rank(*same)) {
      *same = mismatch;
    }
  }
  // A chain that is lost on any visit is worse than one that only skips a frame.
  if (!before.mismatches.empty() && !other.mismatches.empty()) {
    into.chain_head_is_callers = before.chain_head_is_callers && other.chain_head_is_callers;
  }
  into.is_on_other_stack = before.is_on_other_stack || other.is_on_other_stack;
  into.sp_offset_varies = before.sp_offset_varies || other.sp_offset_varies ||
                          before.truth->cfa.offset != other.truth->cfa.offset;
  into.checked = before.checked || other.checked;
  into.doubt = std::max(before.doubt, other.doubt);
}

bool settle_lost_value(Mismatch& mismatch, const Return& how) {
  const SlotMask column = slot_bit(mismatch.column);
  if (mismatch.kind != Mismatch::Kind::lost || (how.hold_pc & column) != 0) {
    return false;
  }
  // A value that came back was somewhere after all.
  mismatch.kind =
      (how.changed & column) != 0 ? Mismatch::Kind::not_preserved : Mismatch::Kind::wrong;
  return true;
}

void mark_astray(Evidence& evidence, SlotMask columns) {
  std::erase_if(evidence.mismatches, [&](const Mismatch& mismatch) {
    return (columns & slot_bit(mismatch.column)) != 0;
  });
  evidence.mismatches.push_back({.column = cfa_column, .kind = Mismatch::Kind::astray});
}

} // namespace jitrig
