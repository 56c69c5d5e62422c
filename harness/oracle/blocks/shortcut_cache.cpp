#include "harness/oracle/blocks/shortcut_cache.hpp"

#include <algorithm>

namespace jitrig {

ShortcutCache::ShortcutCache(const Abi& abi, const ProcessLock& lock, Scribe& scribe)
    : abi_(abi), lock_(lock), scribe_(scribe) {
  resize(min_size);
}

void ShortcutCache::resize(std::size_t size) {
  std::pmr::vector<Entry>(size, &dense_memory()).swap(entries_);
  offset_mask_ = (size - 1) * sizeof(Entry);
  additions_ = 0;
}

ShortcutCache::Entry& ShortcutCache::add(const Search& search, const Shortcut& shortcut) {
  ++additions_;
  if (additions_ > 4 * entries_.size() && entries_.size() < max_size) {
    const Locked locked(lock_);
    report_visits();
    resize(4 * entries_.size());
  }
  // The entry keeps a part of the depths that the shortcut allows, around this one.
  const Address reach = search.needs_same_depth ? 0 : Address{1} << 30U;
  const Address room_below = abi_.wrap(shortcut.stack_pointer.bias - search.depth);
  const Address deeper = std::min(room_below, reach);
  const Address shallower = std::min(shortcut.stack_pointer.span - room_below, reach);

  Entry& first = place_of(search.key, nullptr);
  const bool is_taken = first.key == search.key && first.from != search.from;
  Entry& entry = is_taken ? place_of(search.key, search.from) : first;
  take_visits(entry);
  entry.key = search.key;
  entry.from = search.from;
  entry.to = shortcut.to;
  entry.shortcut.store(&shortcut, std::memory_order_relaxed);
  entry.least_depth = search.depth - shallower;
  entry.depth_span = static_cast<std::uint32_t>(shallower + deeper);
  entry.is_checking = shortcut.is_checking;
  entry.is_held = !shortcut.has_rare_tests;

  const Guard* guard = shortcut.guard_count == 1 ? shortcut.guards : nullptr;
  const bool guards_store = guard != nullptr && guard->base == search.store_base &&
                            guard->index == no_slot &&
                            abi_.wrap(~guard->span) <= std::numeric_limits<std::uint32_t>::max();
  entry.avoided_begin = guards_store ? guard->span + 1 - guard->bias : 0;
  entry.avoided_size = guards_store ? static_cast<std::uint32_t>(abi_.wrap(~guard->span)) : 0;
  entry.needs_tests = (shortcut.guard_count != 0 && !guards_store) ||
                      shortcut.register_count != 0 || !shortcut.slots.empty() ||
                      shortcut.has_rare_tests;
  return entry;
}

void ShortcutCache::count(const Shortcut& shortcut, std::uint64_t visits) {
  /// A process that is killed loses this from its count, and what the entries hold.
  constexpr std::int64_t checks_between_reports = 1 << 22;
  if (shortcut.counted != nullptr &&
      shortcut.counted->unreported_visits.fetch_add(visits, std::memory_order_relaxed) == 0) {
    const Locked locked(lock_);
    scribe_.count_visits_of(*shortcut.counted);
  }
  const std::int64_t checks = checks_.load(std::memory_order_relaxed) +
                              static_cast<std::int64_t>(visits * shortcut.instructions);
  checks_.store(checks, std::memory_order_relaxed);
  if (checks > checks_between_reports) {
    const Locked locked(lock_);
    report_checks();
  }
}

void ShortcutCache::take_visits(Entry& entry) {
  if (const std::uint64_t visits = entry.visits.load(std::memory_order_relaxed); visits != 0) {
    entry.visits.store(0, std::memory_order_relaxed);
    count(*entry.shortcut.load(std::memory_order_relaxed), visits);
  }
}

void ShortcutCache::report_checks() {
  if (const std::int64_t checks = checks_.exchange(0); checks != 0) {
    scribe_.write(record::Checks{checks});
  }
}

void ShortcutCache::report_visits() {
  for (Entry& entry : entries_) {
    take_visits(entry);
  }
  report_checks();
}

} // namespace jitrig
