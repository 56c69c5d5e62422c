#pragma once

#include "targets/bytes.hpp"

#include <algorithm>
#include <optional>

namespace jitrig {

/// Which of all addresses some ranges cover, with neighbours joined.
class CoveredRanges {
public:
  CoveredRanges() = default;
  explicit CoveredRanges(std::vector<AddressRange> ranges) {
    std::ranges::sort(ranges, {}, &AddressRange::begin);
    for (const AddressRange range : ranges) {
      if (!joined_.empty() && range.begin <= joined_.back().end) {
        joined_.back().end = std::max(joined_.back().end, range.end);
      } else if (range.size() != 0) {
        joined_.push_back(range);
      }
    }
  }

  bool empty() const { return joined_.empty(); }
  bool contains(Address address) const { return first_ending_after(address).contains(address); }
  bool touches(AddressRange range) const { return first_ending_after(range.begin).overlaps(range); }

  /// The first part of `range` that is not covered.
  std::optional<AddressRange> first_gap(AddressRange range) const {
    if (const AddressRange first = first_ending_after(range.begin); first.contains(range.begin)) {
      range.begin = first.end;
    }
    range.end = std::min(range.end, first_ending_after(range.begin).begin);
    return range.begin < range.end ? std::optional(range) : std::nullopt;
  }

  /// Ascending and disjoint.
  std::span<const AddressRange> ranges() const { return joined_; }

  /// All the parts of `range` that are not covered.
  std::vector<AddressRange> gaps_in(AddressRange range) const {
    std::vector<AddressRange> gaps;
    while (const std::optional<AddressRange> gap = first_gap(range)) {
      gaps.push_back(*gap);
      range.begin = gap->end;
    }
    return gaps;
  }

  /// Those that are.
  std::vector<AddressRange> parts_in(AddressRange range) const {
    std::vector<AddressRange> parts;
    while (range.begin < range.end && touches(range)) {
      const AddressRange next = first_ending_after(range.begin);
      parts.push_back({std::max(range.begin, next.begin), std::min(range.end, next.end)});
      range.begin = next.end;
    }
    return parts;
  }

private:
  AddressRange first_ending_after(Address address) const {
    const auto found = std::ranges::upper_bound(joined_, address, {}, &AddressRange::end);
    return found != joined_.end() ? *found : AddressRange{~Address{0}, ~Address{0}};
  }

  std::vector<AddressRange> joined_;
};

} // namespace jitrig
