#pragma once

#include "harness/oracle/jit_interface.hpp"
#include "harness/oracle/oracle.hpp"

namespace jitrig {

/// The oracle and the JIT interface on an engine: what `run` and `check` share.
class Watcher : public Observer {
public:
  ~Watcher() override;

  Pace on_instruction(Machine& machine, Address pc) final;
  void on_signal(Machine& machine, int signal) override;
  void on_thread(ThreadId thread) override;
  void on_code_changed(AddressRange range) override;

  const Oracle& oracle() const { return oracle_; }
  Oracle& oracle() { return oracle_; }
  CodeMap& code() { return code_; }
  JitInterface& jit() { return jit_; }

  /// Adds the findings, the coverage and what was not checked. Call it once, when the guest has
  /// run as far as it will.
  virtual void report(Result& result);

protected:
  Watcher(Engine& engine, const UnwinderOptions& unwinder, OracleOptions options);

  /// Makes the executable or a library known, with any descriptor in it.
  std::shared_ptr<Module> add_program_file(const ObjectFile& file, const std::string& name);
  /// Called after the oracle has seen the instruction, unless watching every one is cheap.
  virtual Pace choose_pace(const Site& site, Machine& machine) = 0;
  /// Returns true when the wake point was for bookkeeping only, so that the guest may run on.
  virtual bool on_wake_point(Address /*address*/, Machine& /*machine*/) { return false; }
  virtual void on_first_visit(const Site& /*site*/, Machine& /*machine*/) {}
  /// Code that belongs to no object is about to run. Returns true when it found the owner.
  virtual bool find_owner(Address /*address*/) { return false; }
  /// Whether code at this address can only have been generated.
  virtual bool is_generated(Address /*address*/) const { return true; }
  /// Lets the guest run unseen until it reaches a standing wake point or one of these.
  Pace doze(Machine& machine, const std::vector<Address>& wake_points);

  Engine& engine() const { return engine_; }
  bool has_threads() const { return threads_.size() > 1; }

private:
  struct ThreadState {
    bool is_dozing = false;
    std::vector<Address> wake_points{};
  };

  void wake_up();
  void look_for_owner(Address address);
  void report_unregistered_code(Result& result);

  Engine& engine_;
  const Abi& abi_;
  CodeMap code_;
  Oracle oracle_;
  JitInterface jit_;
  std::map<ThreadId, ThreadState> threads_;
  ThreadState* thread_;
  std::optional<ThreadId> first_thread_;
  std::set<Address> audited_pages_;
};

} // namespace jitrig
