#pragma once

#include "harness/oracle/calls/call_tracker.hpp"
#include "harness/oracle/checks/opening_recorder.hpp"
#include "harness/oracle/checks/stack_ends.hpp"
#include "harness/oracle/checks/throws.hpp"
#include "harness/oracle/judge/notebook.hpp"
#include "harness/oracle/judge/witness.hpp"
#include "harness/oracle/oracle.hpp"

namespace jitrig {

/// The oracle for one thread. It shows the frames of its tracker to whoever must see them: the
/// notebook where there is a table, the witness where one may come, and the checks of rarer events.
class Inspector : public FrameKeeper {
public:
  const CallTracker& tracker() const { return tracker_; }
  /// Tells the journal how many instructions have been checked since it last did. Needs the lock.
  void report_checks();
  /// As the process ends. Needs the lock.
  void explain_failed_throw(Machine& machine) {
    throws_.explain_failure(tracker_.stack(), machine);
  }
  /// At the start of the unwinder's function for that. Needs the lock.
  void check_backtrace(Memory& memory) { throws_.check_backtrace(tracker_.stack(), memory); }
  /// See `OpeningRecorder::step`. Needs the lock.
  bool record_opening(const Site& site, Machine& machine) {
    return openings_.step(site, tracker_.stack(), machine);
  }
  /// Those that are unfinished, as the process ends. Needs the lock.
  void send_openings() { openings_.close(); }
  /// Settles what depends on activations that never ended.
  void finish();

protected:
  Inspector(Oracle& oracle, bool sees_unchosen_code);

  // These need the lock.

  /// Counts a visit to an instruction. Returns whether it is due to be checked.
  bool visit(Site& site, Machine& machine) {
    const std::uint64_t visits = ++site.body().visits;
    if (site.is_chosen && site.body().versions_told != site.instance->versions) [[unlikely]] {
      first_visit(site, machine);
    }
    return site.is_chosen && visits <= visit_limit_;
  }
  static Subject subject_of(const Site& site, View view, const RegisterSet& registers,
                            Activation& frame, Machine& machine) {
    return {site.pc,   view,  site.is_chosen,    site.instance->preserved,
            registers, frame, frame.knowledge(), machine};
  }
  /// In the top frame, which must have a truth. Returns false when no row could be compared.
  bool check_instruction(Site& site, const RegisterSet& registers, Machine& machine);
  void note_missing_truth(const Site& site, Memory& memory);
  void apply_effects(const Site& site, const RegisterSet& before, bool maybe);
  void enter_handler(Address pc, const RegisterSet& interrupted, Site& first, Machine& machine);

  // These take it when they need it.

  /// Chosen code runs in the top frame, so a backtrace must cross the frames above it.
  void note_chosen_code(const Site& site, Machine& machine) {
    if (Activation& frame = tracker_.stack().top(); !frame.ran_chosen_code) {
      frame.ran_chosen_code = true;
      on_chosen_call(site, machine);
    }
  }
  /// Before an instruction of a function that uses vectors, or as its callee starts.
  void inspect_vectors(Site& site, View view, Machine& machine);
  /// Holds the call that made the frame at `depth` to its caller's truth. Returns false when no row
  /// could be compared.
  virtual bool check_call_site(std::size_t depth, Machine& machine);
  virtual void on_withdrawn(Site& /*site*/) {}
  void revise(Activation& frame, const Revision& revision) final;

  Oracle& oracle_;
  const Abi& abi_;
  const ProcessLock& lock_;
  Scribe& scribe_;
  Slot sp_;
  SlotMask preserved_; ///< By any function.
  std::uint64_t visit_limit_;
  CallTracker tracker_;
  Judge judge_;
  Notebook notebook_;
  Witness witness_;
  std::int64_t checks_ = 0;
  std::int64_t reported_checks_ = 0;

private:
  struct RecentRevision {
    const Shape* before = nullptr;
    Revision revision{};
    const Shape* after = nullptr;
  };

  /// In the frame at `depth`.
  bool check(Site& site, View view, const RegisterSet& registers, std::size_t depth,
             Machine& machine);
  void first_visit(Site& site, Machine& machine);
  void halt(Halt::Reason reason, Site& site, View view, Machine& machine);
  void on_chosen_call(const Site& chosen, Machine& machine) final;
  void check_stack_end(std::size_t depth, Machine& machine);
  void note_call(Instance& callee, Site& call, Memory& memory);

  // How a frame ends; in outcomes.cpp.
  void on_chosen_return(Machine& machine) final;
  void on_overrun(Site& last) final;
  void on_leaving(const Site& to, bool is_on_same_stack, Machine& machine) final;
  void on_landing(std::size_t depth, const Site& from, Site& to, Machine& machine) final;
  void on_resumed(const Site& through, Machine& machine) final;
  void on_proved_call(Activation& frame, const Activation::PossibleCall& call) final;
  void withdraw(Activation& frame, std::size_t first_change, const char* reason) final {
    withdraw(frame, first_change, reason, {.kind = record::Outcome::Kind::withdrawn});
  }
  void withdraw(Activation& frame, std::size_t first_change, const char* reason,
                record::Outcome outcome);
  void settle_registers(Machine& machine);
  void note_habits(const Site* site, const Habits& habits, Memory& memory) {
    if (site != nullptr && site->instance != nullptr &&
        (site->is_chosen || habits.continues_caller || habits.serves_chain) &&
        site->instance->is_news(habits)) [[unlikely]] {
      tell_habits(*site->instance, habits, memory);
    }
  }
  void tell_habits(Instance& instance, const Habits& habits, Memory& memory);
  void follow_resolver(Machine& machine);
  void inherit_saves(Machine& machine);

  StackEnds stack_ends_;
  Throws throws_;
  OpeningRecorder openings_{abi_, scribe_};
  bool notes_calls_;
  std::unordered_set<std::size_t> noted_; ///< Hashes of the calls and vector faults told of.
  std::array<RecentRevision, 256> recent_revisions_{};
};

} // namespace jitrig
