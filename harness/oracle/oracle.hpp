#pragma once

// Truth comes from execution. When a call executes, the oracle notes the return address, the stack
// pointer and the callee-saved registers, and at every later instruction of that activation the
// unwinder must give them back. The frames above follow by induction: each call site is checked as
// its callee sees it, when the call is made and again when it returns. So the cost of an
// instruction does not depend on the depth of the stack.

#include "harness/engine/engine.hpp"
#include "harness/oracle/advice/advisor.hpp"
#include "harness/oracle/row_checker.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

struct OracleOptions {
  Selection selection{};
  /// How often one instruction is checked; zero for no limit.
  std::uint64_t visit_limit = 0;
  std::function<void(const Sighting&)> on_sighting{};
  AdviceOptions advice{};
};

class Oracle {
public:
  /// Takes over `code.on_change`.
  Oracle(const Target& target, CodeMap& code, OracleOptions options = {});
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;
  ~Oracle();

  /// Before the instruction at `pc` executes.
  const Site& observe(Machine& machine, Address pc);
  /// Instructions are about to run unseen.
  void lose_sight(Machine& machine);
  /// Where the innermost frame that has tested code to come back to will return.
  std::optional<Address> next_return_to_tested_code() const;
  /// As `Observer::on_signal`.
  void signal(Machine& machine);
  /// Thread zero is the one that runs before any is named.
  void switch_thread(ThreadId thread) { thread_ = &threads_[thread]; }
  void code_changed(AddressRange range) { sites_.invalidate(range, false); }

  /// Whether the current instruction's activation is the innermost one that is known.
  bool is_located() const { return thread_->located; }
  const CallStack& stack() const { return thread_->stack; }
  /// The callers of the current instruction, innermost first, as far as they are known.
  std::vector<TrueCaller> true_callers() const;
  /// Whether an address is in the few instructions to which a signal handler has returned.
  bool is_signal_trampoline(Address address) const;
  /// Whether the table has been seen wrong for this frame address, a warning apart.
  bool is_wrong_at(const FrameAddress& pc) const;

  /// Settles what depends on activations that never ended. Call it once, before `report`.
  void finish();
  /// Adds the findings, the functions with their coverage, and what was not checked.
  void report(Result& result) const;
  SiteCache& sites() { return sites_; }
  const std::deque<FunctionRecord>& functions() const { return sites_.functions(); }
  std::uint64_t instructions_checked() const { return instructions_checked_; }

private:
  struct Thread {
    CallStack stack{};
    Site* previous = nullptr;   ///< The latest instruction, whether or not it is a delay slot.
    Site* transfer = nullptr;   ///< A jump, call or return whose destination is yet to be seen.
    Site* delay_slot = nullptr; ///< Its delay slot, until that has run.
    bool delay_slot_checked = false;
    bool located = true;
    bool is_signalled = false;
    Address predicated_until = 0;
    Address sp_at_gap = 0;
    std::size_t depth_at_gap = 0;
    const FunctionRecord* function_at_gap = nullptr;
    Address interrupted_pc = 0;
    RegisterSet at_branch{};
    RegisterSet interrupted{};
  };

  // Checking, in oracle.cpp.
  void check_instruction(Site& site, const RegisterSet& registers, Machine& machine);
  void check_call_site(std::size_t callee_index, Machine& machine);
  void check_outer_frames(Machine& machine);
  void execute(Site& site, Machine& machine);
  void apply_effects(const Site& site, const RegisterSet& before, bool maybe);
  void look_into_delay_slot(Site& branch, Machine& machine);
  void withdraw(Activation& frame, std::size_t first_change, const char* reason);
  void settle_registers(Activation& frame, Machine& machine);

  // Following control, in control_flow.cpp.
  void arrive(Site& site, Machine& machine);
  void arrive_after_call(Site& call, Site& site, Machine& machine);
  void arrive_after_jump(Site& jump, Site& site, Machine& machine);
  void arrive_after_gap(Site& site, Machine& machine);
  /// After an unseen non-local exit, finds the activation that it landed in.
  bool rejoin_frame(const Site& site, Address sp);
  void arrive_in_handler(Site& site, Machine& machine);
  bool keeps_return_address(const Activation& frame, Machine& machine) const;
  bool leave_non_locally(const Site& jump, const Site& site, Address sp, Machine& machine);
  bool return_to_outer_frame(Address pc, Address sp, Machine& machine);
  Activation& enter(Activation::Kind kind, Slot link, Machine& machine);
  void start_tail_call(Activation& frame, Machine& machine);
  bool is_call_within_function(const Site& call, const Site& site) const;
  bool follows_call_to(Address return_address, Address callee, Machine& machine) const;
  void return_from_top(Machine& machine);
  void abandon_top();
  /// Where a function that had just been called would return to.
  std::optional<Address> entry_return_address(Slot link, Machine& machine) const;
  Address address_after(const Site& transfer) const;
  Address stack_pointer(Machine& machine) const {
    return machine.registers(slot_bit(sp_)).values[sp_];
  }

  const Abi& abi_;
  CodeMap& code_;
  std::uint64_t visit_limit_;
  SiteCache sites_;
  RowChecker checker_;
  std::unique_ptr<Advisor> advisor_;
  Slot sp_;
  Slot link_;
  SlotMask callee_saved_;
  /// What a callee's view of its caller holds: the above, and registers that describe the machine.
  SlotMask carried_;
  std::map<ThreadId, Thread> threads_;
  Thread* thread_;
  std::set<Address> signal_trampolines_;
  std::uint64_t instructions_checked_ = 0;
};

} // namespace jitrig
