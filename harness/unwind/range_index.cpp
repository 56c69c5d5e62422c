#include "harness/unwind/range_index.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace jitrig {

RangeIndex::RangeIndex(const std::vector<AddressRange>& ranges) {
  std::vector<std::size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  // Winners come last, so that they are on top of the stack of open ranges.
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return std::tuple(ranges[a].begin, ranges[b].end, b) <
           std::tuple(ranges[b].begin, ranges[a].end, a);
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
  for (const std::size_t item : order) {
    cover_up_to(ranges[item].begin);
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
