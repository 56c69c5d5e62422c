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
  /// `mark` is the thread's.
  BlockInspector(Oracle& oracle, FlatMachine& machine, std::uintptr_t& mark);

  // The probes. `given` is the value of `Segment::given`. Their commonest paths make each call as
  // their last act, and so need no frame.

  bool is_marked() const { return mark_ != 0; }
  /// Whether the thread is on its way from a call to `pc`.
  bool is_calling(Address pc) const {
    const auto* from = reinterpret_cast<const Site*>(mark_);
    return from != nullptr && (mark_ & awaits_delay_slot) == 0 && from->flow == Flow::call &&
           from->after() != pc;
  }
  [[gnu::always_inline]] void arrive(Site& to, Address sp) {
    const std::uintptr_t mark = std::exchange(mark_, 0);
    if (mark == 0) [[unlikely]] {
      return;
    }
    machine_.stand_at(to.pc);
    if ((mark & awaits_delay_slot) != 0 || !cut_transfers_.empty()) [[unlikely]] {
      arrive_near_delay_slot(mark, to);
    } else {
      tracker_.follow(*reinterpret_cast<Site*>(mark), to, sp, machine_);
    }
  }
  [[gnu::always_inline]] void arrive_and_run(Segment& segment, Address sp, Address given) {
    arrive(*segment.first, sp);
    start_and_run(segment, sp, given);
  }
  /// Another thread may have written to the frame, which is looked for once in each block.
  [[gnu::always_inline]] void start_and_run(Segment& segment, Address sp, Address given) {
    if (!company_.has_been_alone_since(latest_look_)) {
      reread_and_run(segment, sp, given);
    } else {
      run(segment, sp, given);
    }
  }
  [[gnu::always_inline]] void run(Segment& segment, Address sp, Address given) {
    Activation& frame = tracker_.stack().top();
    if (!frame.ran_chosen_code) [[unlikely]] {
      run_first(segment, sp, given);
    } else if (ShortcutCache::Entry* entry = cached(segment, frame, sp, given); entry == nullptr)
        [[unlikely]] {
      run_otherwise(segment);
    } else if (entry->needs_tests) [[unlikely]] {
      run_with_tests(segment, *entry);
    } else {
      follow(*entry, segment, frame);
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
  std::size_t cache_size() const { return cache_.size(); }
  /// Before ended instances are freed, while the thread stands between two blocks. Its visits must
  /// have been reported.
  void keep_sites(InUse& in_use);

private:
  /// It may yet need tests.
  [[gnu::always_inline]] ShortcutCache::Entry*
  cached(const Segment& segment, const Activation& frame, Address sp, Address given) {
    ShortcutCache::Entry* entry = cache_.find(segment, frame.shape);
    return entry != nullptr && entry->allows(frame.caller_sp - sp) &&
                   tester_.wrap(given + entry->bias - frame.caller_sp) <= entry->span
               ? entry
               : nullptr;
  }
  [[gnu::always_inline]] void follow(ShortcutCache::Entry& entry, Segment& segment,
                                     Activation& frame) {
    current_ = &segment;
    shape_before_ = std::exchange(frame.shape, entry.to);
    cache_.count(entry);
  }
  void reread_and_run(Segment& segment, Address sp, Address given);
  void run_first(Segment& segment, Address sp, Address given);
  void run_first_with_tests(Segment& segment, ShortcutCache::Entry* entry);
  void run_with_tests(Segment& segment, ShortcutCache::Entry& entry);
  void note_hot(const Segment& segment);
  void run_otherwise(Segment& segment);
  void take(const Shortcut& shortcut, Segment& segment, Activation& frame);
  const Shape& shape_of(Activation& frame);
  template <typename Registers>
  const Shortcut* search(ShortcutList& list, RegisterSum given, Activation& frame,
                         Registers& registers);
  const Shortcut* own_shortcuts(const ShortcutList& list) const;
  unsigned count_shortcuts(const ShortcutList& list) const;

  void judge_segment(const Segment& segment, const RegisterSet& registers,
                     ShortcutBuilder* builder);
  void regain_sight(Site& site, const RegisterSet& registers, ShortcutBuilder& builder);
  bool is_settled(const Site& site) const;
  template <typename Registers>
  void remember(ShortcutList& list, Instance& owner, ShortcutBuilder& builder,
                const Activation& frame, Registers& registers);
  void show_builder(Site& site, const Subject& subject, bool is_compared, ShortcutBuilder& builder);
  bool check_call_site(std::size_t depth, Machine& machine) override;
  bool test_call_site(std::size_t depth, Machine& machine, const ShortcutCache::Entry& entry);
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
  const Company& company_ = machine_.company();
  std::uint64_t latest_look_ = 0;
  const Segment* current_ = nullptr;
  const Shape* shape_before_ = nullptr;
  ShortcutCache cache_{abi_, lock_, scribe_, [this](const Segment& segment) { note_hot(segment); }};
  std::vector<CutTransfer> cut_transfers_;
  ShortcutTester tester_;
  std::unordered_map<const ShortcutList*, OwnList> own_lists_;
  Address interrupted_pc_ = 0;
  RegisterSet interrupted_{};
  Knowledge knowledge_before_; ///< Where `shape_before_` is null.
};

} // namespace jitrig
