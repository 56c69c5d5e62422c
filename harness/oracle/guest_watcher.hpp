#pragma once

#include "emitters/guest/guest.hpp"
#include "harness/oracle/watcher.hpp"

namespace jitrig {

/// Holds all of one of our own guests to the oracle, host code included. Give it to
/// `Engine::set_observer` before the guest runs. Where watching is dear, the guest's service
/// functions are checked on their first call, and run freely after that.
class GuestWatcher final : public Watcher {
public:
  GuestWatcher(Engine& engine, const guest::Guest& guest, const UnwinderOptions& unwinder = {},
               OracleOptions options = {});

  /// Also lists the JIT functions that never ran, as wholly unchecked.
  void report(Result& result) override;

private:
  Pace choose_pace(const Site& site, Machine& machine) override;
  void on_first_visit(const Site& site, Machine& machine) override;
  bool is_generated(Address address) const override;

  const guest::Guest& guest_;
  std::set<Address> services_;
};

} // namespace jitrig
