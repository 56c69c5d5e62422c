#pragma once

#include "emitters/guest/guest.hpp"
#include "harness/explain/account/account.hpp"
#include "harness/stepping/guest_perf_files.hpp"
#include "harness/stepping/watcher.hpp"

namespace jitrig {

struct GuestWatchOptions {
  UnwinderOptions unwinder{};
  AdviceOptions advice{};
  /// The first time that a column is seen wrong at an instruction. For a call site, the machine
  /// stands in the callee.
  std::function<void(Machine&)> on_fault{};
};

/// Holds all of one of our own guests to the oracle, host code included. Give it to
/// `Engine::set_observer` before the guest runs. Where watching is dear, the guest's service
/// functions are checked on their first call, and run freely after that.
class GuestWatcher final : public Watcher {
public:
  GuestWatcher(Engine& engine, const guest::Guest& guest, const GuestWatchOptions& options = {})
      : GuestWatcher(engine, guest, options,
                     std::make_unique<Account>(engine.target(),
                                               AccountOptions{options.unwinder, options.advice})) {}

  /// Adds the findings, the coverage and what was not checked, with the JIT functions that never
  /// ran. Call it once, when the guest has run as far as it will.
  void report(Result& result);

private:
  GuestWatcher(Engine& engine, const guest::Guest& guest, const GuestWatchOptions& options,
               std::unique_ptr<Account> account);

  Pace choose_pace(const Site& site, Machine& machine) override;
  void on_first_visit(const Site& site, Machine& machine) override;
  bool is_generated(Address address) const override;

  std::unique_ptr<Account> account_;
  const guest::Guest& guest_;
  std::set<Address> services_;
  GuestPerfFiles perf_files_{oracle()};
};

} // namespace jitrig
