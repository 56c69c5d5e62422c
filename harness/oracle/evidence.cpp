#include "harness/oracle/evidence.hpp"

#include <algorithm>
#include <tuple>

namespace jitrig {
namespace {

/// Of two accounts of one column, the lesser is kept.
auto rank(const Mismatch& mismatch) {
  const std::optional<RegisterRule>& actual = mismatch.actual;
  return std::tuple(is_table_fault(mismatch)                ? 0
                    : mismatch.kind != Mismatch::Kind::lost ? 1
                                                            : 2,
                    mismatch.kind, !actual, actual ? actual->value : 0,
                    std::abs(mismatch.cfa_error), mismatch.cfa_error);
}

bool is_about_the_same(const Mismatch& one, const Mismatch& other) {
  return one.column == other.column &&
         (one.kind == Mismatch::Kind::below_stack) == (other.kind == Mismatch::Kind::below_stack);
}

} // namespace

void merge(Evidence& into, const Evidence& other) {
  if (!into.truth) {
    into = other;
    return;
  }
  const bool checked = into.checked || other.checked;
  const bool varies = into.sp_offset_varies || other.sp_offset_varies ||
                      into.truth->cfa.offset != other.truth->cfa.offset;
  std::vector<Mismatch> mismatches = into.mismatches;
  for (const Mismatch& mismatch : other.mismatches) {
    const auto same = std::ranges::find_if(
        mismatches, [&](const Mismatch& kept) { return is_about_the_same(kept, mismatch); });
    if (same == mismatches.end()) {
      mismatches.push_back(mismatch);
    } else if (rank(mismatch) < rank(*same)) {
      *same = mismatch;
    }
  }
  // The truth to show is that of the visit which went most wrong.
  if (other.mismatches.size() > into.mismatches.size()) {
    into = other;
  }
  into.mismatches = std::move(mismatches);
  into.sp_offset_varies = varies;
  into.checked = checked;
}

} // namespace jitrig
