#include "harness/oracle/blocks/shortcut_cache.hpp"

#include <algorithm>

namespace jitrig {

ShortcutCache::ShortcutCache(const Abi& abi, const ProcessLock& lock, Scribe& scribe,
                             const std::atomic<std::uint32_t>& epoch)
    : epoch_(epoch), abi_(abi), lock_(lock), scribe_(scribe) {
  resize(min_size);
}

void ShortcutCache::resize(std::size_t size) {
  std::pmr::vector<Entry>(size, &dense_memory()).swap(entries_);
  offset_mask_ = (size - 1) * sizeof(Entry);
  additions_ = 0;
}

void ShortcutCache::add(const Search& search, const Shortcut& shortcut) {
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

  Entry& first = place_of(search.list, nullptr);
  const bool is_taken = first.list.load(std::memory_order_relaxed) == &search.list &&
                        first.from != search.from && first.epoch == search.epoch;
  Entry& entry = is_taken ? place_of(search.list, search.from) : first;
  take_visits(entry);
  entry.counts_visits.store(shortcut.counts_visits, std::memory_order_relaxed);
  entry.list.store(&search.list, std::memory_order_relaxed);
  entry.from = search.from;
  entry.to = shortcut.to;
  entry.shortcut = &shortcut;
  entry.least_depth = search.depth - shallower;
  entry.depth_span = static_cast<std::uint32_t>(shallower + deeper);
  entry.epoch = search.epoch;
  entry.instructions = shortcut.instructions;

  Tests tests = shortcut.is_bare ? Tests::none : Tests::shortcut;
  if (shortcut.guard_count == 1 && shortcut.fresh_checks_end == 0 && !shortcut.has_rare_tests) {
    const Guard& guard = *shortcut.guards;
    const std::int64_t begin = sign_extend(guard.span + 1 - guard.bias, abi_.address_size * 8U);
    const Address size = abi_.wrap(~guard.span);
    entry.avoided_begin = static_cast<std::int32_t>(begin);
    entry.avoided_size = static_cast<std::uint16_t>(size);
    entry.store_base = guard.base;
    if (guard.index == no_slot && entry.avoided_begin == begin && entry.avoided_size == size) {
      tests = Tests::store;
    }
  }
  entry.tests = {tests, shortcut.checks_end == 0 ? tests : Tests::shortcut};
}

void ShortcutCache::count(Segment& segment, std::uint64_t visits) {
  if (segment.unreported_visits.fetch_add(visits, std::memory_order_relaxed) == 0) {
    const Locked locked(lock_);
    scribe_.count_visits_of(segment);
  }
}

void ShortcutCache::take_visits(Entry& entry) {
  const std::uint64_t visits = entry.visits.load(std::memory_order_relaxed);
  entry.visits.store(0, std::memory_order_relaxed);
  if (visits != 0 && entry.counts_visits.load(std::memory_order_relaxed)) {
    count(static_cast<Segment&>(*entry.list.load(std::memory_order_relaxed)), visits);
  }
}

void ShortcutCache::report_visits() {
  for (Entry& entry : entries_) {
    take_visits(entry);
  }
}

} // namespace jitrig
