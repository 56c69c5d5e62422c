#pragma once

#include <algorithm>
#include <vector>

namespace jitrig {

/// A stable sort by a key. Clang 19 warns of a deprecated call in libstdc++ 12's own.
template <typename Item, typename Key> void sort_keeping_ties(std::vector<Item>& items, Key key) {
  std::vector<std::pair<decltype(key(items.front())), std::size_t>> order;
  order.reserve(items.size());
  for (const Item& item : items) {
    order.emplace_back(key(item), order.size());
  }
  std::sort(order.begin(), order.end());
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (const auto& entry : order) {
    sorted.push_back(std::move(items[entry.second]));
  }
  items = std::move(sorted);
}

} // namespace jitrig
