#pragma once

#include "harness/oracle/blocks/planner.hpp"
#include "harness/oracle/blocks/shortcut_builder.hpp"
#include "harness/oracle/inspector.hpp"

#include <utility>

namespace jitrig {

/// Is shown one thread at the probes that a `Planner` placed. It takes the process's lock only for
/// what no thread has seen before.
class BlockInspector final : public Inspector {
public:
  /// `mark` is the thread's.
  BlockInspector(Oracle& oracle, FlatMachine& machine, std::uintptr_t& mark);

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
  /// The commonest case of `run`, which calls nothing. Returns false if it is not that case.
  [[gnu::always_inline]] bool try_run(Segment& segment, bool starts_block) {
    Activation& frame = tracker_.stack().top();
    const Shortcut* shortcut = frame.ran_chosen_code ? guess(segment.shortcuts, frame) : nullptr;
    if (shortcut == nullptr || !shortcut->is_bare ||
        (shortcut->counts_visits && is_unlisted(segment)) || checks_ > next_report_ ||
        !tester_.is_at_depth(*shortcut, frame) ||
        (starts_block && shortcut->checks_end != 0 && machine_.has_company())) {
      return false;
    }
    follow(*shortcut, segment, frame);
    return true;
  }
  /// Another thread may have written to the frame, which is looked for once in each block.
  [[gnu::always_inline]] void run(Segment& segment, bool starts_block) {
    Activation& frame = tracker_.stack().top();
    if (!frame.has_truth() && !frame.is_away() &&
        segment.has_run_without_truth.load(std::memory_order_relaxed)) {
      current_ = nullptr;
      return;
    }
    const Shortcut* shortcut = frame.has_truth() ? guess(segment.shortcuts, frame) : nullptr;
    if (shortcut != nullptr && tester_.passes(*shortcut, frame, machine_,
                                              starts_block && machine_.has_company())) [[likely]] {
      take(*shortcut, segment, frame);
    } else {
      run_slowly(segment, starts_block);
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
  /// Before ended instances are freed, while the thread stands between two blocks.
  void keep_sites(InUse& in_use);

private:
  /// Where a search of a list has led for a shape, so that the next need not be made.
  struct Guess {
    const void* list = nullptr; ///< Its newest shortcut, or itself while all are private.
    const Shape* shape = nullptr;
    const Shortcut* shortcut = nullptr;
  };

  [[gnu::always_inline]] Guess& guess_for(const void* list, const Shape* shape) {
    const auto key =
        reinterpret_cast<std::uintptr_t>(list) + 3 * reinterpret_cast<std::uintptr_t>(shape);
    return guesses_[(key >> 6U ^ key >> 16U) % guesses_.size()];
  }
  /// The shortcut to try first. Null if only a search can tell.
  [[gnu::always_inline]] const Shortcut* guess(const ShortcutList& list, const Activation& frame) {
    const Shortcut* newest = list.newest.load(std::memory_order_acquire);
    if (newest != nullptr && newest->from == frame.shape) {
      return newest;
    }
    const void* key = newest != nullptr ? static_cast<const void*>(newest) : &list;
    const Guess& known = guess_for(key, frame.shape);
    const bool is_usual = frame.kind != Activation::Kind::interrupted && !frame.is_away();
    return known.list == key && known.shape == frame.shape && is_usual ? known.shortcut : nullptr;
  }
  void learn_guess(const ShortcutList& list, const Shape* shape, const Shortcut& found);
  template <typename Registers>
  [[gnu::always_inline]] const Shortcut* find(const Shortcut* shortcut, const Activation& frame,
                                              Registers& registers, bool rereads) {
    while (shortcut != nullptr && !(shortcut->from == frame.shape &&
                                    tester_.passes(*shortcut, frame, registers, rereads))) {
      shortcut = shortcut->older;
    }
    return shortcut;
  }
  [[gnu::always_inline]] void follow(const Shortcut& shortcut, Segment& segment,
                                     Activation& frame) {
    current_ = &segment;
    shape_before_ = shortcut.from;
    frame.shape = shortcut.to;
    checks_ += shortcut.instructions;
    if (shortcut.counts_visits) {
      std::atomic<std::uint64_t>& visits = segment.unreported_visits;
      visits.store(visits.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
  }
  /// Whether the scribe has yet to hear that the segment has visits to report.
  static bool is_unlisted(const Segment& segment) {
    return segment.unreported_visits.load(std::memory_order_relaxed) == 0;
  }
  void list(Segment& segment);
  [[gnu::always_inline]] void take(const Shortcut& shortcut, Segment& segment, Activation& frame) {
    if (shortcut.counts_visits && is_unlisted(segment)) [[unlikely]] {
      list(segment);
    }
    follow(shortcut, segment, frame);
    frame.ran_chosen_code |= shortcut.is_checking && frame.caller_checked;
    if ((!frame.ran_chosen_code && shortcut.is_checking) || checks_ > next_report_) [[unlikely]] {
      after_shortcut(shortcut, segment);
    }
  }
  void after_shortcut(const Shortcut& shortcut, const Segment& segment);
  template <typename Registers>
  const Shortcut* search(const ShortcutList& list, Activation& frame, Registers& registers);
  const Shortcut* own_shortcuts(const ShortcutList& list) const;
  bool has_room(const ShortcutList& list, const Shape& shape) const;

  void run_slowly(Segment& segment, bool starts_block);
  void run_otherwise(Segment& segment);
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
  std::vector<CutTransfer> cut_transfers_;
  ShortcutTester tester_;
  std::unordered_map<const ShortcutList*, OwnList> own_lists_;
  Address interrupted_pc_ = 0;
  RegisterSet interrupted_{};
  std::array<Guess, 1024> guesses_{};
};

} // namespace jitrig
