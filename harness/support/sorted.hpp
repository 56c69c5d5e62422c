#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace jitrig {

/// `numbers` ascend and have no repeats, before and after.
inline void insert_in_order(std::vector<std::uint64_t>& numbers, std::uint64_t number) {
  const auto place = std::ranges::lower_bound(numbers, number);
  if (place == numbers.end() || *place != number) {
    numbers.insert(place, number);
  }
}

} // namespace jitrig
