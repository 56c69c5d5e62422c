#pragma once

#include "harness/oracle/blocks/shortcut.hpp"
#include "harness/oracle/process_lock.hpp"
#include "harness/oracle/scribe.hpp"

namespace jitrig {

/// Where one thread's searches of shortcut lists have led, so that the next need not be made. It
/// also counts the thread's visits, since threads that counted in one place would slow each other.
class ShortcutCache {
public:
  /// What must be tested beside the depth.
  enum class Tests : std::uint8_t {
    none,
    store,    ///< That one register points outside a part of the frame.
    shortcut, ///< All of the shortcut's.
  };

  /// A probe's time goes to waiting for memory, so the commonest read nothing but one of these.
  struct alignas(cache_line_size) Entry {
    // Another thread may take the count, as the process ends.
    std::atomic<ShortcutList*> list = nullptr;
    const Shape* from = nullptr; ///< The frame's, which may be finer than the shortcut's.
    const Shape* to = nullptr;
    const Shortcut* shortcut = nullptr;
    Address least_depth = 0;
    std::uint32_t depth_span = 0;
    std::atomic<std::uint32_t> visits = 0;
    std::uint32_t epoch = 0;
    std::int32_t avoided_begin = 0; ///< From the caller's stack pointer.
    std::uint16_t avoided_size = 0;
    std::uint16_t instructions = 0;
    Slot store_base = no_slot;
    std::array<Tests, 2> tests{}; ///< By whether slots must be read again.
    std::atomic<bool> counts_visits = false;
  };

  /// The threads share `epoch`, which grows when a shortcut may no longer be taken.
  ShortcutCache(const Abi& abi, const ProcessLock& lock, Scribe& scribe,
                const std::atomic<std::uint32_t>& epoch);

  /// Null if only a search can tell. `depth` is the caller's stack pointer less the frame's.
  [[gnu::always_inline]] Entry* find(const ShortcutList& list, const Shape* shape, Address depth) {
    // The first place does not depend on the shape, so the CPU can fetch it ahead.
    Entry* entry = &place_of(list, nullptr);
    if (!is_for(*entry, list, shape)) {
      entry = &place_of(list, shape);
      if (!is_for(*entry, list, shape)) {
        return nullptr;
      }
    }
    return entry->epoch == epoch() && depth - entry->least_depth <= entry->depth_span ? entry
                                                                                      : nullptr;
  }
  std::uint32_t epoch() const { return epoch_.load(std::memory_order_acquire); }

  struct Search {
    ShortcutList& list;
    const Shape* from = nullptr;
    Address depth = 0;
    std::uint32_t epoch = 0;       ///< Before it began.
    bool needs_same_depth = false; ///< At another, a finer shortcut might apply.
  };
  void add(const Search& search, const Shortcut& shortcut);

  void count(Segment& segment, std::uint64_t visits);
  /// Gives the scribe the visits so far. Any thread may, with the lock.
  void report_visits();
  /// Forgets the visits too.
  void clear() { resize(min_size); }

private:
  /// A program may have thousands of threads, of which few run much code.
  static constexpr std::size_t min_size = 256;
  static constexpr std::size_t max_size = 16'384;

  [[gnu::always_inline]] static bool is_for(const Entry& entry, const ShortcutList& list,
                                            const Shape* shape) {
    return entry.from == shape && entry.list.load(std::memory_order_relaxed) == &list;
  }
  [[gnu::always_inline]] Entry& place_of(const ShortcutList& list, const Shape* shape) {
    const std::uintptr_t sum =
        reinterpret_cast<std::uintptr_t>(&list) + reinterpret_cast<std::uintptr_t>(shape);
    return entries_[(sum & offset_mask_) / sizeof(Entry)];
  }
  void resize(std::size_t size);
  void take_visits(Entry& entry);

  std::pmr::vector<Entry> entries_{&dense_memory()};
  std::uintptr_t offset_mask_ = 0;
  const std::atomic<std::uint32_t>& epoch_;
  std::size_t additions_ = 0; ///< Since it last grew.
  const Abi& abi_;
  const ProcessLock& lock_;
  Scribe& scribe_;
};

} // namespace jitrig
