#pragma once

#include "harness/engine/engine.hpp"
#include "harness/oracle/calls/call_tracker.hpp"
#include "harness/runner/forwarding_observer.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig {

/// A variable of one activation.
struct LiveVariable {
  Address caller_sp = 0;
  Address function = 0;
  std::size_t index = 0;

  friend auto operator<=>(const LiveVariable&, const LiveVariable&) = default;
};

/// Passes everything on, and notes what stubs give their variables. It reads no location.
class ValueWatcher final : public ForwardingObserver {
public:
  ValueWatcher(const Guest& guest, const CallTracker& tracker, Observer& next);

  Pace on_instruction(Machine& machine, Address pc) override;

  /// Nothing if it has been given none.
  std::optional<std::uint64_t> value_of(const LiveVariable& variable) const;

private:
  struct Assigner {
    const guest::BuiltFunction* function = nullptr;
    std::size_t variable = 0;
  };
  struct Gift {
    LiveVariable to{};
    std::uint64_t value = 0;
  };

  const Abi& abi_;
  Slot value_slot_;
  const CallTracker& tracker_;
  std::multimap<Address, Assigner> assigners_; ///< Functions may share an address.
  std::optional<Gift> under_way_;              ///< Its instruction has yet to complete.
  std::map<LiveVariable, std::uint64_t> values_;
};

} // namespace jitrig
