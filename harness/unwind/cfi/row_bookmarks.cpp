#include "harness/unwind/cfi/row_bookmarks.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// In bytes of instructions: about twenty rows. Most FDEs are shorter, and get no bookmark.
constexpr std::size_t min_bookmark_distance = 64;

} // namespace

RowBuilder RowBookmarks::resume_before(const Fde& fde, Address address) {
  if (fde.instructions.size() <= 2 * min_bookmark_distance) {
    return RowBuilder(fde, forgets_cie_);
  }
  std::vector<RowBuilder>& marks = marks_[&fde];
  if (marks.empty()) {
    marks = mark(fde);
  }
  const auto passed = [](const RowBuilder& builder) { return builder.row().range.end; };
  return *std::prev(std::ranges::upper_bound(marks.begin() + 1, marks.end(), address, {}, passed));
}

std::vector<RowBuilder> RowBookmarks::mark(const Fde& fde) const {
  RowBuilder builder(fde, forgets_cie_);
  std::vector<RowBuilder> marks{builder};
  try {
    for (std::size_t due = min_bookmark_distance; builder.next();) {
      if (builder.bytes_read() >= due) {
        marks.push_back(builder);
        // Large states lie further apart, so that memory stays in proportion to the table.
        due = builder.bytes_read() + std::max(min_bookmark_distance, builder.state_size());
      }
    }
  } catch (const MalformedData&) {
    return marks; // Whoever goes on from the last one meets the fault again.
  }
  return marks;
}

} // namespace jitrig
