#pragma once

#include "harness/oracle/blocks/planner.hpp"
#include "harness/oracle/blocks/shortcut_builder.hpp"
#include "harness/oracle/blocks/shortcut_cache.hpp"
#include "harness/oracle/inspector.hpp"

#include <utility>

namespace jitrig {

/// Is shown one thread at the probes that a `Planner` placed. It takes the process's lock only for
/// what no thread has seen before.
class BlockInspector final : public Inspector {
public:
  /// `mark` is the thread's. `on_exception` is called while one is handled, and does not return.
  BlockInspector(Oracle& oracle, FlatMachine& machine, std::uintptr_t& mark,
                 void (*on_exception)());

  // The probes.

  bool is_marked() const { return mark_ != 0; }
  /// Whether the thread is on its way from a call to `pc`.
  bool is_calling(Address pc) const {
    const auto* from = reinterpret_cast<const Site*>(mark_);
    return from != nullptr && (mark_ & awaits_delay_slot) == 0 && from->flow == Flow::call &&
           from->after() != pc;
  }
  /// The thread must have a mark.
  [[gnu::always_inline]] void arrive(Site& to) {
    const std::uintptr_t mark = std::exchange(mark_, 0);
    machine_.stand_at(to.pc);
    if ((mark & awaits_delay_slot) != 0 || !cut_transfers_.empty()) [[unlikely]] {
      arrive_near_delay_slot(mark, to);
    } else {
      tracker_.follow(*reinterpret_cast<Site*>(mark), to, machine_);
    }
  }
  /// Another thread may have written to the frame, which is looked for once in each block. Every
  /// call that it makes is its last act, so that the commonest case needs no frame.
  [[gnu::always_inline]] void run(Segment& segment, bool starts_block) noexcept {
    Activation& frame = tracker_.stack().top();
    const bool rereads = starts_block && machine_.has_company();
    if (!frame.ran_chosen_code) {
      if (frame.has_truth() || frame.is_away() ||
          !segment.has_run_without_truth.load(std::memory_order_relaxed)) {
        run_first(segment, rereads);
      } else {
        current_ = nullptr;
      }
    } else if (ShortcutCache::Entry* entry = cached(segment, frame); entry == nullptr) {
      run_slowly(segment, rereads);
    } else if (passes_quickly(*entry, frame, rereads)) {
      follow(*entry, segment, frame);
    } else {
      run_with_tests(*entry, segment, rereads);
    }
  }
  void load_stack_pointer(const Site& site) {
    tracker_.note_stack_load(site.body().instruction, machine_);
  }
  void look_at_vectors(Site& site) { inspect_vectors(site, View::interrupted, machine_); }

  // Events.

  /// The instruction at `pc` did not complete.
  void rewind(Address pc);
  void before_signal(Address pc);
  void after_signal(Address pc);
  /// In the child. With `has_new_stack`, the frames are the parent's alone.
  void after_fork(bool has_new_stack);
  /// Gives the scribe what has been counted. Needs the lock.
  void report_visits() { cache_.report_visits(); }
  /// Before ended instances are freed, while the thread stands between two blocks. Its visits must
  /// have been reported.
  void keep_sites(InUse& in_use);

private:
  [[gnu::always_inline]] ShortcutCache::Entry* cached(const Segment& segment,
                                                      const Activation& frame) {
    return cache_.find(segment, frame.shape, frame.caller_sp - machine_.stack_pointer());
  }
  [[gnu::always_inline]] bool passes_quickly(const ShortcutCache::Entry& entry,
                                             const Activation& frame, bool rereads) const {
    using enum ShortcutCache::Tests;
    return entry.tests[rereads] == none ||
           (entry.tests[rereads] == store &&
            ((machine_.stored_value(entry.store_base) - frame.caller_sp -
              static_cast<Address>(entry.avoided_begin)) &
             address_mask_) >= entry.avoided_size);
  }
  [[gnu::always_inline]] void follow(ShortcutCache::Entry& entry, Segment& segment,
                                     Activation& frame) noexcept {
    current_ = &segment;
    shape_before_ = std::exchange(frame.shape, entry.to);
    const std::uint32_t visits = entry.visits.load(std::memory_order_relaxed) + 1;
    entry.visits.store(visits, std::memory_order_relaxed);
    checks_ += entry.instructions;
    if (checks_ > next_report_ || visits == std::numeric_limits<std::uint32_t>::max())
        [[unlikely]] {
      report_progress();
    }
  }
  template <typename Work> [[gnu::always_inline]] void guarded(Work work) noexcept {
    try {
      work();
    } catch (...) {
      on_exception_();
    }
  }
  void report_progress() noexcept;
  void run_first(Segment& segment, bool rereads) noexcept;
  void run_with_tests(ShortcutCache::Entry& entry, Segment& segment, bool rereads) noexcept;
  void run_slowly(Segment& segment, bool rereads) noexcept;
  void run_otherwise(Segment& segment, bool rereads);
  void take(const Shortcut& shortcut, Segment& segment, Activation& frame);
  template <typename Registers>
  const Shortcut* search(ShortcutList& list, Activation& frame, Registers& registers, bool rereads);
  const Shortcut* own_shortcuts(const ShortcutList& list) const;
  bool has_room(const ShortcutList& list, const Shape& shape) const;

  void judge_segment(const Segment& segment, const RegisterSet& registers,
                     ShortcutBuilder* builder);
  void regain_sight(Site& site, const RegisterSet& registers, ShortcutBuilder& builder);
  bool is_settled(const Site& site) const;
  bool fixes_depth(const ShortcutList& list, const ShortcutBuilder& builder) const;
  template <typename Registers>
  void remember(ShortcutList& list, Instance& owner, ShortcutBuilder& builder,
                const Activation& frame, Registers& registers);
  void show_builder(Site& site, const Subject& subject, bool is_compared, ShortcutBuilder& builder);
  bool check_call_site(std::size_t depth, Machine& machine) override;
  bool judge_call_site(std::size_t depth, Machine& machine);
  void on_withdrawn(Site& site) override;
  void arrive_near_delay_slot(std::uintptr_t mark, Site& to);

  /// A transfer whose delay slot a signal came before.
  struct CutTransfer {
    Site* from = nullptr;
    Address sp = 0;
  };

  /// The shortcuts that only this thread may take.
  struct OwnList {
    const Shortcut* newest = nullptr;
    const Instance* owner = nullptr;
  };

  FlatMachine& machine_;
  std::uintptr_t& mark_;
  const Segment* current_ = nullptr;
  const Shape* shape_before_ = nullptr;
  std::int64_t next_report_ = 0;
  ShortcutCache cache_{abi_, lock_, scribe_, oracle_.shortcut_epoch};
  Address address_mask_ = abi_.wrap(~Address{0});
  void (*on_exception_)();
  std::vector<CutTransfer> cut_transfers_;
  ShortcutTester tester_;
  std::unordered_map<const ShortcutList*, OwnList> own_lists_;
  Address interrupted_pc_ = 0;
  RegisterSet interrupted_{};
};

} // namespace jitrig
