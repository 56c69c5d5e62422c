#include "harness/object/range_index.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {

RangeIndex::RangeIndex(const std::vector<AddressRange>& ranges) {
  std::vector<Piece> order;
  order.reserve(ranges.size());
  for (const AddressRange range : ranges) {
    order.push_back({range, order.size()});
  }
  // Winners come last, so that they are on top of the stack of open ranges.
  std::ranges::sort(order, [](const Piece& a, const Piece& b) {
    return a.range.begin != b.range.begin
               ? a.range.begin < b.range.begin
               : std::pair(b.range.end, b.item) < std::pair(a.range.end, a.item);
  });

  pieces_.reserve(ranges.size());
  std::vector<std::size_t> open;
  Address covered = 0;
  const auto cover_up_to = [&](Address limit) {
    while (!open.empty() && covered < limit) {
      const Address end = std::min(ranges[open.back()].end, limit);
      if (end > covered) {
        pieces_.push_back({{covered, end}, open.back()});
        covered = end;
      } else {
        open.pop_back();
      }
    }
    covered = limit;
  };
  for (const auto& [range, item] : order) {
    cover_up_to(range.begin);
    open.push_back(item);
  }
  cover_up_to(~Address{0});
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
