#pragma once

#include "harness/engine/engine.hpp"
#include "harness/relay/messages.hpp"

namespace jitrig {

/// A thread of the checked program that waits at a halt, as a debugger is shown it. It has the
/// registers that the oracle reads; the others are zero.
class HaltedProcess final : public StoppedProcess {
public:
  explicit HaltedProcess(const Target& target) : target_(target) {}

  /// `memory` must last for as long as the debugger is being asked about this halt.
  void show(message::Halted halted, Memory& memory) {
    halted_ = std::move(halted);
    memory_ = &memory;
  }
  void hide_memory() { memory_ = nullptr; }
  /// As if the instruction had run.
  void move_on() { halted_.pc += target_.abi.instruction_alignment; }

  bool read(Address address, std::span<std::uint8_t> into) override {
    return memory_ != nullptr && memory_->read(address, into);
  }
  Address pc() override { return halted_.pc; }
  const RegisterSet& registers(SlotMask /*wanted*/) override { return halted_.registers; }

  const Target& target() const override { return target_; }
  const Stop& last_stop() const override { return stop_; }
  std::vector<ThreadId> threads() override { return {stop_.thread}; }
  void select_thread(ThreadId /*thread*/) override {}

  std::optional<std::string> description(std::string_view annex) override;
  std::string remote_registers() override;
  std::optional<std::string> remote_register(unsigned number) override;
  Bytes auxiliary_vector() override { return halted_.auxiliary_vector; }

private:
  const Target& target_;
  message::Halted halted_;
  Memory* memory_ = nullptr;
  Stop stop_{.thread = 1};
};

} // namespace jitrig
