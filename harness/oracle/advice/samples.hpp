#pragma once

// Moments of execution, kept so that the oracle can judge another table without a second run,
// which a user's program might not repeat.

#include "harness/oracle/activation.hpp"

namespace jitrig {

/// Of one instruction, seen from one side: its first visits, and those with a frame of a new size.
constexpr std::size_t max_samples_per_instruction = 4;
/// About 200 MB.
constexpr std::size_t max_samples = 50'000;

/// One frame's registers and stack, and the truth about its caller.
class Sample final : public Machine {
public:
  Sample(const Abi& abi, const Site& site, View view, const RegisterSet& registers,
         const Activation& frame, Machine& machine);

  Address pc() override { return pc_; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return registers_; }
  bool read(Address address, std::span<std::uint8_t> into) override;

  /// Whether the oracle finds no fault in `module`'s row for this moment.
  bool accepts(const std::shared_ptr<Module>& module);
  Address frame_size() const;

private:
  void keep(Memory& memory, AddressRange range);

  const Abi& abi_;
  const FunctionRecord& function_;
  Address pc_;
  View view_;
  Instruction instruction_;
  RegisterSet registers_;
  Activation frame_;
  std::map<Address, Bytes> stack_;
};

class Samples {
public:
  explicit Samples(const Abi& abi) : abi_(abi) {}

  /// Takes what `RowChecker::check` was given.
  void offer(const Site& site, View view, const RegisterSet& registers, const Activation& frame,
             Machine& machine);
  /// Those of the instruction at `offset`, unless the oracle has withdrawn what it saw there.
  std::vector<Sample*> of(const FunctionRecord& function, std::uint64_t offset, View view);

private:
  const Abi& abi_;
  std::size_t count_ = 0;
  std::map<const Evidence*, std::vector<std::unique_ptr<Sample>>> by_evidence_;
};

} // namespace jitrig
