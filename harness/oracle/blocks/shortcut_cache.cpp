#include "harness/oracle/blocks/shortcut_cache.hpp"

#include <algorithm>

namespace jitrig {

ShortcutCache::ShortcutCache(const Abi& abi, const ProcessLock& lock, Scribe& scribe,
                             HotListener on_hot)
    : abi_(abi), lock_(lock), scribe_(scribe), on_hot_(std::move(on_hot)) {
  resize(min_size);
}

void ShortcutCache::resize(std::size_t size) {
  std::pmr::vector<Entry>(size, &dense_memory()).swap(entries_);
  offset_mask_ = (size - 1) * sizeof(Entry);
  additions_ = 0;
}

ShortcutCache::Digest ShortcutCache::digest(const Search& search, const Shortcut& shortcut) const {
  Digest made{.key = search.key,
              .from = search.from,
              .to = shortcut.to,
              .span = ~Address{0},
              .needs_tests = shortcut.register_count != 0 || !shortcut.slots.empty() ||
                             shortcut.has_rare_tests,
              .is_checking = shortcut.is_checking,
              .is_held = !shortcut.has_rare_tests};
  // It keeps a part of the depths that the shortcut allows, around this one.
  Address deeper = search.needs_same_depth ? 0 : Address{1} << 30U;
  Address shallower = deeper;
  const auto narrow_depths = [&](const Guard& guard) {
    const Address room_below = abi_.wrap(guard.bias - search.depth);
    deeper = std::min(deeper, room_below);
    shallower = std::min(shallower, guard.span - room_below);
  };
  narrow_depths(shortcut.stack_pointer);
  for (const Guard& guard : std::span(shortcut.guards, shortcut.guard_count)) {
    if (guard.registers == shortcut.stack_pointer.registers) {
      narrow_depths(guard);
    } else if (guard.registers == search.given && made.span == ~Address{0}) {
      made.bias = guard.bias;
      made.span = guard.span;
    } else {
      made.needs_tests = true;
    }
  }
  made.least_depth = search.depth - shallower;
  made.depth_span = static_cast<std::uint32_t>(shallower + deeper);
  return made;
}

void ShortcutCache::fill(Entry& entry, const Digest& digest, const Shortcut* shortcut) {
  take_visits(entry);
  static_cast<Digest&>(entry) = digest;
  entry.shortcut.store(shortcut, std::memory_order_relaxed);
}

void ShortcutCache::add(const Search& search, const Shortcut& shortcut) {
  ++additions_;
  if (additions_ > 2 * entries_.size() && entries_.size() < max_size) {
    const Locked locked(lock_);
    report_visits();
    resize(4 * entries_.size());
  }
  // What is displaced gets its second place, so that two hot entries cannot keep each other out.
  Entry& first = place_of(search.key, nullptr);
  if (first.key != 0 && (first.key != search.key || first.from != search.from)) {
    fill(place_of(first.key, first.from), first, first.shortcut);
  }
  fill(first, digest(search, shortcut), &shortcut);
}

void ShortcutCache::count(const Shortcut& shortcut, std::uint64_t visits) {
  /// A process that is killed loses this from its count, and what the entries hold.
  constexpr std::int64_t checks_between_reports = 1 << 22;
  if (Segment* segment = shortcut.counted) {
    const std::uint64_t before =
        segment->unreported_visits.fetch_add(visits, std::memory_order_relaxed);
    if (before == 0) {
      const Locked locked(lock_);
      scribe_.count_visits_of(*segment);
    }
    if (before < hot_visits && before + visits >= hot_visits) {
      const Locked locked(lock_);
      on_hot_(*segment);
    }
  }
  const std::int64_t checks = checks_.load(std::memory_order_relaxed) +
                              static_cast<std::int64_t>(visits * shortcut.instructions);
  checks_.store(checks, std::memory_order_relaxed);
  if (checks > checks_between_reports) {
    const Locked locked(lock_);
    report_checks();
  }
}

[[gnu::noinline]] void ShortcutCache::take_visits(Entry& entry) {
  if (const std::uint64_t visits = entry.visits.load(std::memory_order_relaxed); visits != 0) {
    entry.visits.store(0, std::memory_order_relaxed);
    count(*entry.shortcut, visits);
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
