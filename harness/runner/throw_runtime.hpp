#pragma once

#include "harness/report/result.hpp"
#include "harness/runner/forwarding_observer.hpp"
#include "harness/scenario/scenario.hpp"
#include "harness/stepping/watcher.hpp"

namespace jitrig {

/// Stands in for the C++ runtime of a guest that throws. It finds the landing pad, and the
/// registers to land with, from the tables that `__register_frame` was given, and from nothing
/// else.
class ThrowRuntime final : public ForwardingObserver {
public:
  ThrowRuntime(Engine& engine, const Guest& guest, const CodeMap& code, Observer& next)
      : ForwardingObserver(next), engine_(engine), guest_(guest), abi_(guest.target->abi),
        code_(code) {}

  Pace on_instruction(Machine& machine, Address pc) override;

  /// Adds a finding if a throw came to no handler.
  void report(Result& result) const;

private:
  struct Frame {
    FrameAddress pc{};
    RegisterSet registers{};
  };

  void serve(Machine& machine, Address pc);
  /// Nothing where no table leads on.
  std::optional<Frame> caller_of(const Frame& frame, CodeUnit& unit, Memory& memory) const;
  void land(Address pad, const RegisterSet& registers);

  Engine& engine_;
  const Guest& guest_;
  const Abi& abi_;
  const CodeMap& code_;
  std::optional<Finding> uncaught_;
};

} // namespace jitrig
