#pragma once

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

/// Keeps the I-th of N equal parts, for `shard` as "I/N". Keeps all if it is empty.
template <typename Item> void keep_shard(std::vector<Item>& items, const std::string& shard) {
  if (shard.empty()) {
    return;
  }
  const std::vector<std::string_view> parts = split(shard, '/');
  const std::uint64_t index = parse_unsigned(parts.front()).value_or(0);
  const std::uint64_t count = parse_unsigned(parts.back()).value_or(0);
  if (parts.size() != 2 || index == 0 || index > count) {
    throw Error(fmt::format("--shard: '{}' is not I/N with I from 1 to N", shard));
  }
  // Neighbours may alternate in cost, as engines do, so the dealing shifts after every round.
  std::vector<Item> kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if ((i + i / count) % count == index - 1) {
      kept.push_back(items[i]);
    }
  }
  items = std::move(kept);
}

} // namespace jitrig
