#pragma once

#include "harness/engine/engine.hpp"
#include "harness/oracle/stepper.hpp"

namespace jitrig {

/// The oracle on an engine that shows it single instructions.
class Watcher : public Observer {
public:
  Pace on_instruction(Machine& machine, Address pc) final;
  void on_signal(Machine& machine, int signal) override;
  void on_thread(ThreadId thread) override;
  void on_thread_end(ThreadId thread) override;
  void on_code_changed(AddressRange range) override;

  /// Of the thread that ran last.
  const CallTracker& tracker() const { return thread_->stepper.tracker(); }
  const CodeMap& code() const { return oracle_.code; }
  /// Call it once, when the guest has run as far as it will.
  void finish();

protected:
  Watcher(WatchedProcess& engine, Journal& journal, OracleOptions options);

  /// Makes the executable or a library known.
  void add_file(const std::shared_ptr<CodeUnit>& file);
  /// Called after the oracle has seen the instruction, unless watching every one is cheap.
  virtual Pace choose_pace(const Site& site, Machine& machine) = 0;
  /// Returns true when the wake point was for bookkeeping only, so that the guest may run on.
  virtual bool on_wake_point(Address /*address*/, Machine& /*machine*/) { return false; }
  virtual void on_first_visit(const Site& /*site*/, Machine& /*machine*/) {}
  /// Code that belongs to no unit is about to run. Returns true when it found the owner.
  virtual bool find_owner(Address /*address*/) { return false; }
  /// Whether ownerless code at this address can only have been generated.
  virtual bool is_generated(Address address) const = 0;
  /// Lets the guest run unseen until it reaches a standing wake point or one of these.
  Pace doze(Machine& machine, const std::vector<Address>& wake_points);

  WatchedProcess& engine() const { return engine_; }
  Oracle& oracle() { return oracle_; }
  const Oracle& oracle() const { return oracle_; }
  Stepper& stepper() const { return thread_->stepper; }

private:
  struct Thread {
    explicit Thread(Oracle& oracle) : stepper(oracle) {}

    Stepper stepper;
    bool is_dozing = false;
    std::vector<Address> wake_points{};
  };

  void wake_up();
  bool look_for_owner(Address address, Memory& memory);

  WatchedProcess& engine_;
  const Abi& abi_;
  Oracle oracle_;
  std::map<ThreadId, Thread> threads_;
  Thread* thread_;
  std::optional<ThreadId> first_thread_;
};

} // namespace jitrig
