#pragma once

#include "harness/oracle/blocks/shortcut.hpp"
#include "harness/oracle/process_lock.hpp"
#include "harness/oracle/scribe.hpp"

#include <functional>

namespace jitrig {

/// Where one thread's searches of shortcut lists have led, so that the next need not be made. It
/// also counts the thread's visits, since threads that counted in one place would slow each other.
class ShortcutCache {
public:
  /// What a probe needs of a shortcut.
  struct Digest {
    std::uintptr_t key = 0;
    const Shape* from = nullptr; ///< The frame's, which may be finer than the shortcut's.
    const Shape* to = nullptr;
    Address least_depth = 0;
    /// Of the one guard that a probe can test with the value that it is given.
    Address bias = 0;
    Address span = 0;
    std::uint32_t depth_span = 0;
    bool needs_tests = false; ///< The shortcut has more than this can say.
    bool is_checking : 1 = false;
    bool is_held : 1 = false; ///< `to` holds all that the shortcut compares with memory.

    /// `depth` is the caller's stack pointer less the frame's.
    bool allows(Address depth) const { return depth - least_depth <= depth_span; }
  };

  /// A probe's time goes to waiting for memory, so the commonest read nothing but one of these.
  struct alignas(cache_line_size) Entry : Digest {
    // Another thread may take the count, as the process ends.
    std::atomic<std::uint16_t> visits = 0;
    std::atomic<const Shortcut*> shortcut = nullptr;
  };
  static_assert(sizeof(Entry) == cache_line_size);

  /// It is told, with the lock held, of a segment that is only observed and has run often.
  using HotListener = std::function<void(const Segment&)>;

  ShortcutCache(const Abi& abi, const ProcessLock& lock, Scribe& scribe, HotListener on_hot);

  /// Null if only a search can tell.
  [[gnu::always_inline]] Entry* find(const ShortcutList& list, const Shape* shape) {
    const std::uintptr_t key = key_of(list);
    // The first place does not depend on the shape, so the CPU can fetch it ahead.
    Entry* entry = &place_of(key, nullptr);
    if (entry->from != shape || entry->key != key) [[unlikely]] {
      entry = &place_of(key, shape);
      if (entry->from != shape || entry->key != key) {
        return nullptr;
      }
    }
    return entry;
  }
  /// It changes when every thread's entries expire.
  static std::uintptr_t key_of(const ShortcutList& list) {
    return reinterpret_cast<std::uintptr_t>(&list) + epoch_.load(std::memory_order_acquire);
  }
  /// Some shortcut may no longer be taken.
  static void expire_all() { epoch_ += std::uintptr_t{1} << 48U; }

  struct Search {
    std::uintptr_t key = 0; ///< Before it began.
    const Shape* from = nullptr;
    Address depth = 0;
    RegisterSum given{};           ///< To the probe.
    bool needs_same_depth = false; ///< At another, a finer shortcut might apply.
  };
  void add(const Search& search, const Shortcut& shortcut);

  [[gnu::always_inline]] void count(Entry& entry) {
    const auto more = static_cast<std::uint16_t>(entry.visits.load(std::memory_order_relaxed) + 1);
    entry.visits.store(more, std::memory_order_relaxed);
    if (more == hot_visits) [[unlikely]] {
      take_visits(entry);
    }
  }
  void count(const Shortcut& shortcut, std::uint64_t visits);
  /// Gives the scribe the visits so far. Any thread may, with the lock.
  void report_visits();
  std::size_t size() const { return entries_.size(); }
  /// Forgets the visits too.
  void clear() {
    resize(min_size);
    checks_ = 0;
  }

private:
  /// A program may have thousands of threads, of which few run much code.
  static constexpr std::size_t min_size = 256;
  static constexpr std::size_t max_size = 65'536;
  /// As many as repay translating a block again.
  static constexpr std::uint16_t hot_visits = 4096;

  [[gnu::always_inline]] Entry& place_of(std::uintptr_t key, const Shape* shape) {
    const std::uintptr_t offset = (key + reinterpret_cast<std::uintptr_t>(shape)) & offset_mask_;
    return *reinterpret_cast<Entry*>(reinterpret_cast<std::byte*>(entries_.data()) + offset);
  }
  Digest digest(const Search& search, const Shortcut& shortcut) const;
  void fill(Entry& entry, const Digest& digest, const Shortcut* shortcut);
  void take_visits(Entry& entry);
  void report_checks();
  void resize(std::size_t size);

  static inline std::atomic<std::uintptr_t> epoch_ = 0;

  std::pmr::vector<Entry> entries_{&dense_memory()};
  std::uintptr_t offset_mask_ = 0;
  std::atomic<std::int64_t> checks_ = 0; ///< That the scribe has yet to hear of.
  std::size_t additions_ = 0;            ///< Since it last grew.
  const Abi& abi_;
  const ProcessLock& lock_;
  Scribe& scribe_;
  HotListener on_hot_;
};

} // namespace jitrig
