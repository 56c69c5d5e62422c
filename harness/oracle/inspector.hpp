#pragma once

#include "harness/oracle/calls/call_tracker.hpp"
#include "harness/oracle/judge/notebook.hpp"

namespace jitrig {

/// The oracle for one thread: it holds the frames of its tracker to its notebook's judge.
class Inspector : public FrameKeeper {
public:
  const CallTracker& tracker() const { return tracker_; }
  /// Tells the journal how many instructions have been checked since it last did. Needs the lock.
  void report_checks();
  /// As the process ends: if that is in the middle of a throw, says which frame stopped it. Needs
  /// the lock.
  void explain_failed_throw(Machine& machine);
  /// Settles what depends on activations that never ended.
  void finish();

protected:
  Inspector(Oracle& oracle, bool sees_unchosen_code);

  // These need the lock.

  /// Counts a visit to an instruction. Returns whether it is due to be checked.
  bool visit(Site& site, Machine& machine) {
    const std::uint64_t visits = ++site.body().visits;
    if (visits == 1 && site.under_test) [[unlikely]] {
      first_visit(site, machine);
    }
    return site.under_test && visits <= visit_limit_;
  }
  /// In the top frame, which must have a truth. Returns false when nothing could be compared.
  bool check_instruction(Site& site, const RegisterSet& registers, Machine& machine) {
    Activation& frame = tracker_.stack().top();
    const bool is_compared = check(site, View::interrupted, registers, frame, machine);
    const unsigned count = is_compared && !site.function->is_provisional ? 1 : 0;
    frame.checks += count;
    checks_ += count;
    return is_compared;
  }
  void note_missing_truth(const Site& site);
  void apply_effects(const Site& site, const RegisterSet& before, bool maybe);
  void enter_handler(Address pc, const RegisterSet& interrupted, Site& first, Machine& machine);

  /// Tested code runs in the top frame, so a backtrace must cross the frames above it.
  void start_testing(const Site& site, Machine& machine) {
    if (Activation& frame = tracker_.stack().top(); !frame.ran_tested_code) {
      frame.ran_tested_code = true;
      if (site.function->uses_vectors && site.starts_function) [[unlikely]] {
        note_vectors(machine);
      }
      on_tested_call(site, machine);
    }
  }
  /// Holds the call that made the frame at `depth` to its caller's truth. Returns false when
  /// nothing could be compared.
  virtual bool check_call_site(std::size_t depth, Machine& machine);
  virtual void on_withdrawn(Site& /*site*/) {}
  void revise(Activation& frame, const Revision& revision) final;

  Oracle& oracle_;
  const Abi& abi_;
  Slot sp_;
  std::uint64_t visit_limit_;
  CallTracker tracker_;
  Notebook notebook_;
  std::int64_t checks_ = 0;
  std::int64_t reported_checks_ = 0;

private:
  struct RecentRevision {
    const Shape* before = nullptr;
    Revision revision{};
    const Shape* after = nullptr;
  };

  void on_tested_call(const Site& tested, Machine& machine) final;
  void on_tested_return(Machine& machine) final;
  void on_overrun(Site& last) final;
  void on_leaving(const Site& to, bool is_on_same_stack, Machine& machine) final;
  void on_resumed(const Site& through, Machine& machine) final;
  void with_parked_stacks(const std::function<void(ParkedStacks&)>& work) final;
  void reject_claims(Activation& frame);
  SlotMask changed_registers(const Activation& frame, Machine& machine);
  void report(const char* code, const RunningFunction* function, std::string message,
              Readers readers, Severity severity = Severity::call_site);

  // In throws.cpp.
  void on_landing(std::size_t depth, const Site& from, Site& to, Machine& machine) final;
  const FoundRow* row_for_exceptions(Site& site, View view, Machine& machine);
  std::string why_throw_stops(std::size_t depth, Machine& machine);

  // In stack_ends.cpp.
  void check_stack_end(std::size_t depth, Machine& machine);
  void check_signal_stub(std::size_t depth, Machine& machine);
  std::optional<Recovered> recover_caller(const Site& call, const RegisterSet& registers,
                                          Readers& readers, Machine& machine);

  // In vectors.cpp.
  void note_vectors(Machine& machine);
  void check_vectors(Site& call, Activation& caller, Machine& machine);
  void withdraw(Activation& frame, std::size_t first_change, const char* reason) final;

  bool check(Site& site, View view, const RegisterSet& registers, Activation& frame,
             Machine& machine) {
    const Notebook::Outcome outcome = notebook_.check(site, view, registers, frame, machine);
    if (outcome == Notebook::Outcome::new_fault) [[unlikely]] {
      halt(Halt::Reason::fault, site, view, machine);
    }
    return outcome != Notebook::Outcome::not_compared;
  }
  void first_visit(Site& site, Machine& machine);
  void halt(Halt::Reason reason, Site& site, View view, Machine& machine);
  void settle_registers(Machine& machine);
  void note_clobbered(RunningFunction& function, SlotMask slots, Memory& memory);
  void follow_resolver(Machine& machine);
  void inherit_saves(Machine& machine);

  std::array<RecentRevision, 64> recent_revisions_{};
};

} // namespace jitrig
