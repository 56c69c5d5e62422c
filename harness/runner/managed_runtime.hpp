#pragma once

#include "harness/engine/engine.hpp"
#include "harness/oracle/calls/call_tracker.hpp"
#include "harness/report/result.hpp"
#include "harness/runner/collector.hpp"
#include "harness/runner/forwarding_observer.hpp"
#include "harness/scenario/scenario.hpp"

namespace jitrig {

/// The runtime of a guest with managed code. It collects, throws and prints from the registered
/// stack descriptors alone, and holds each walk to what the oracle saw executed. It stands between
/// the engine and the oracle's observer, from which it hides the return trap.
class ManagedRuntime final : public ForwardingObserver {
public:
  ManagedRuntime(Engine& engine, const Plan& plan, const Guest& guest, const CallTracker& tracker,
                 Observer& next);

  Pace on_instruction(Machine& machine, Address pc) override;

  /// Adds its findings, the printed stacks, and a failure for each `runtime` that did not hold.
  /// Call it after the oracle's report, whose findings it does not repeat.
  void report(Result& result) const;

private:
  const guest::BuiltFunction* managed_function_at(Address address) const;
  const guest::BuiltFunction& caller_at(Address return_address) const;
  const DescriptorTable* table_at(Address address);
  std::string name_of(Address address) const;
  void watch_loads(Machine& machine, Address pc);

  void serve(guest::RuntimeRequest request, Machine& machine);
  /// Whether the scan is the true stack. If not, it adds a finding.
  bool matches_execution(const StackScan& scan);
  std::string collect(const StackScan& scan, bool young_only);
  std::string raise(const StackScan& scan);
  void add_finding(std::vector<Finding>& findings, std::string_view code, Address return_address,
                   const std::string& message) const;

  const Plan& plan_;
  const Guest& guest_;
  const Abi& abi_;
  const CallTracker& tracker_;
  std::unique_ptr<Decoder> decoder_;
  GuestWords words_;
  const guest::BuiltFunction& trap_function_;
  ManagedStack stack_;
  Collector collector_;
  std::map<Address, guest::RuntimeRequest> entry_points_;
  std::map<Address, const guest::BuiltFunction*> managed_;
  std::map<std::string, DescriptorTable> tables_; ///< By object.
  std::vector<std::vector<std::string>> logs_;    ///< For each action that has begun.
  std::string printed_;
  std::vector<Finding> findings_;
};

} // namespace jitrig
