#pragma once

#include "targets/bytes.hpp"

namespace jitrig {

/// Finds which of some ranges holds an address. Where they overlap, the one that starts last wins,
/// then the shortest, then the first in the list.
class RangeIndex {
public:
  struct Piece {
    AddressRange range{}; ///< A stretch in which the answer is the same.
    std::size_t item = 0; ///< The position in the list.
  };

  RangeIndex() = default;
  explicit RangeIndex(const std::vector<AddressRange>& ranges);
  /// An index in which the first in the list wins instead, wherever it starts.
  static RangeIndex preferring_first(const std::vector<AddressRange>& ranges);

  const Piece* find(Address address) const;
  /// The stretch between two pieces, for an address that none holds.
  AddressRange gap_around(Address address) const;
  /// Ascending and disjoint.
  const std::vector<Piece>& pieces() const { return pieces_; }

private:
  std::vector<Piece> pieces_;
};

/// The `range` members of a list's items.
template <typename Item> std::vector<AddressRange> ranges_of(const std::vector<Item>& items) {
  std::vector<AddressRange> ranges;
  ranges.reserve(items.size());
  for (const Item& item : items) {
    ranges.push_back(item.range);
  }
  return ranges;
}

/// Stops at the top of the address space rather than wrapping.
inline AddressRange range_from(Address begin, std::uint64_t size) {
  return {begin, begin + size < begin ? ~Address{0} : begin + size};
}

} // namespace jitrig
