#pragma once

// A guest is run once and recorded, so that the oracle can be given many tables for the same run.

#include "emitters/guest/guest.hpp"
#include "harness/engine/launch.hpp"
#include "harness/explain/advice/advisor.hpp"

namespace jitrig::testing {

/// The quickest engine that runs the target here, if any does.
std::optional<EngineKind> quickest_engine(const Target& target);

/// Runs the guest to its end under the oracle. `program` has its exit status. With `has_vectors`,
/// QEMU keeps its default CPU, as under `check`.
Result watch_guest(const guest::Guest& guest, EngineKind engine,
                   const UnwinderOptions& unwinder = {}, bool has_vectors = false);

/// The machine just before one instruction.
class RecordedState final : public Machine {
public:
  RecordedState(const guest::Guest& guest, Machine& machine, Address pc,
                std::span<const AddressRange> stack);

  Address pc() override { return pc_; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }
  bool read(Address address, std::span<std::uint8_t> into) override;
  const std::uint8_t* view(AddressRange range) override;

private:
  const guest::Guest& guest_;
  Address pc_;
  RegisterSet registers_;
  std::vector<std::pair<Address, Bytes>> stack_;
};

using Recording = std::vector<std::unique_ptr<RecordedState>>;

/// Every instruction from the guest's first call action on. The guest must outlive the recording.
Recording record_guest(const guest::Guest& guest, EngineKind engine);

/// What the oracle finds in one function, which may be described otherwise than in the guest.
Result replay_with_rows(const Recording& recording, const guest::Guest& guest,
                        emit::Function function, AdviceOptions advice = {});

/// Each finding on a line, for a test's message.
std::string describe_findings(const Result& result);

} // namespace jitrig::testing
