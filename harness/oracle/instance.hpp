#pragma once

#include "harness/oracle/site.hpp"

#include <forward_list>

namespace jitrig {

/// One function's bytes in one process, from when they are first seen until they are overwritten or
/// unmapped, or their registration changes. It owns all that the oracle has made for them.
struct Instance : CodeFunction {
  Id id = 0; ///< Zero until the journal has announced it.
  /// For code that a later record may name: whether it could turn out to be.
  bool is_chosen = false;
  /// Its true states are sent, so that a table that the oracle does not have can be judged.
  bool is_observed = false;
  bool is_in_file = false; ///< Though unpublished, it is generated code only if a record says so.
  bool has_ended = false;
  bool replaced = false;     ///< Other code ran here before, under the same registration.
  bool uses_vectors = false; ///< Of which some may be callee-saved.
  Readers tables = 0;        ///< The readers that have a table for it, if it is chosen.
  std::uint8_t mode = 0;
  /// How much more of it may be recorded. It is zero unless its object describes parameters.
  std::atomic<std::int32_t> opening_budget = 0;
  std::uint32_t versions = 1; ///< Each patch starts another.
  /// The table that was given to the program's unwinder, where `unit` is a debugger's.
  std::shared_ptr<CodeUnit> second_unit{};
  /// The one whose table an unwinder reads in place, until that is seen to change.
  std::atomic<const CodeUnit*> lender = nullptr;
  AddressRange lent_fde{};
  const ReaderProfile* thrower = &usual_profile(Reader::exceptions); ///< Its process's.
  SlotMask preserved = 0;
  /// What the journal has heard of its `Habits`.
  std::atomic<SlotMask> clobbered = 0;
  std::atomic<SlotMask> restored = 0;
  std::atomic<bool> continues_caller = false;
  std::atomic<bool> serves_chain = false;
  std::pmr::forward_list<Site> sites{&dense_memory()};

  struct NoteKey {
    Id thread = 0;
    Address pc = 0;
    View view = View::interrupted;

    friend auto operator<=>(const NoteKey&, const NoteKey&) = default;
  };
  struct Detail {
    Id process = 0; ///< That read `code`, and when.
    Time time = 0;
    Bytes code{};
    Bytes sizes{}; ///< Of the instructions that were decoded, by offset.
    bool has_run = false;
  };
  /// What can be made again.
  struct Workings {
    /// For each view, by the end of the addresses that they hold for.
    std::array<std::multimap<Address, FoundRow>, 2> rows{};
    std::map<NoteKey, Note> notes{};
    /// Of its segments and their shortcuts.
    std::pmr::monotonic_buffer_resource arena{256, &dense_memory()};
  };
  /// Most functions only ever call and return, and need none.
  Detail& detail() {
    if (!detail_) {
      detail_ = std::make_unique<Detail>();
    }
    return *detail_;
  }
  Workings& workings() {
    if (!workings_) {
      workings_ = std::make_unique<Workings>();
    }
    return *workings_;
  }
  std::unique_ptr<Detail> detail_{};
  std::unique_ptr<Workings> workings_{};

  /// Copies the items into its arena, which never destroys them.
  template <typename Item> std::span<Item> keep(std::span<const Item> items) {
    static_assert(std::is_trivially_destructible_v<Item>);
    auto* room =
        items.empty() ? nullptr : workings().arena.allocate(items.size_bytes(), alignof(Item));
    const std::span copy(static_cast<Item*>(room), items.size());
    std::ranges::uninitialized_copy(items, copy);
    return copy;
  }
  bool is_news(const Habits& habits) const {
    return (habits.clobbered & ~clobbered.load(std::memory_order_relaxed)) != 0 ||
           (habits.restored & ~restored.load(std::memory_order_relaxed)) != 0 ||
           (habits.continues_caller && !continues_caller) || (habits.serves_chain && !serves_chain);
  }
  bool is_unpublished() const { return unit->origin == Origin::unpublished; }
};

} // namespace jitrig
