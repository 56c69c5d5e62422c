#include "harness/object/range_index.hpp"

#include <algorithm>
#include <queue>
#include <stack>
#include <utility>

namespace jitrig {
namespace {

/// `ascending` are the ranges that are not empty, by their starts. The top of `Open` is the winner
/// among those that have been pushed on it.
template <typename Open>
std::vector<RangeIndex::Piece> cut_into_pieces(const std::vector<AddressRange>& ranges,
                                               const std::vector<std::size_t>& ascending) {
  std::vector<RangeIndex::Piece> pieces;
  pieces.reserve(ascending.size());
  Open open;
  Address covered = 0;
  const auto cover_up_to = [&](Address limit) {
    while (!open.empty() && covered < limit) {
      const Address end = std::min(ranges[open.top()].end, limit);
      if (end > covered) {
        pieces.push_back({{covered, end}, open.top()});
        covered = end;
      } else {
        open.pop();
      }
    }
    covered = limit;
  };
  for (const std::size_t item : ascending) {
    cover_up_to(ranges[item].begin);
    open.push(item);
  }
  cover_up_to(~Address{0});
  return pieces;
}

/// Of ranges that start together, the shortest and then the first in the list comes last.
std::vector<std::size_t> items_by_start(const std::vector<AddressRange>& ranges) {
  std::vector<std::size_t> items;
  items.reserve(ranges.size());
  for (std::size_t item = 0; item < ranges.size(); ++item) {
    if (ranges[item].size() != 0) {
      items.push_back(item);
    }
  }
  std::ranges::sort(items, [&](std::size_t a, std::size_t b) {
    return ranges[a].begin != ranges[b].begin
               ? ranges[a].begin < ranges[b].begin
               : std::pair(ranges[b].end, b) < std::pair(ranges[a].end, a);
  });
  return items;
}

} // namespace

RangeIndex::RangeIndex(const std::vector<AddressRange>& ranges) {
  using LatestOnTop = std::stack<std::size_t, std::vector<std::size_t>>;
  pieces_ = cut_into_pieces<LatestOnTop>(ranges, items_by_start(ranges));
}

RangeIndex RangeIndex::preferring_first(const std::vector<AddressRange>& ranges) {
  using FirstOnTop = std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>>;
  RangeIndex index;
  index.pieces_ = cut_into_pieces<FirstOnTop>(ranges, items_by_start(ranges));
  return index;
}

const RangeIndex::Piece* RangeIndex::find(Address address) const {
  const auto found = std::ranges::partition_point(
      pieces_, [&](const Piece& piece) { return piece.range.end <= address; });
  return found != pieces_.end() && found->range.contains(address) ? &*found : nullptr;
}

AddressRange RangeIndex::gap_around(Address address) const {
  const auto after = std::ranges::partition_point(
      pieces_, [&](const Piece& piece) { return piece.range.end <= address; });
  return {after == pieces_.begin() ? 0 : after[-1].range.end,
          after == pieces_.end() ? ~Address{0} : after->range.begin};
}

} // namespace jitrig
