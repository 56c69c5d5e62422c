#pragma once

#include "harness/oracle/inspector.hpp"

namespace jitrig {

/// Is shown one thread's instructions one at a time, and judges each afresh. It is the reference
/// for `BlockInspector`.
class Stepper final : public Inspector {
public:
  explicit Stepper(Oracle& oracle) : Inspector(oracle, true) {}

  /// Before the instruction at `pc` executes.
  const Site& observe(Machine& machine, Address pc);
  /// Instructions are about to run unseen.
  void lose_sight(Machine& machine);
  /// A signal is about to be delivered. The next instruction is the handler's first, if there is
  /// one.
  void signal(Machine& machine);
  /// Where the innermost frame that has chosen code to come back to will return.
  std::optional<Address> next_return_to_chosen_code() const;

private:
  SlotMask inputs(Site& site, Memory& memory);
  void arrive(Site& site, Machine& machine);
  void arrive_after_signal(Site& site, Machine& machine);
  void locate(Site& site, Machine& machine);
  void execute(Site& site, Machine& machine);
  void look_into_delay_slot(const Site& branch, Machine& machine);

  Site* previous_ = nullptr;   ///< The latest instruction, whether or not it is a delay slot.
  Site* transfer_ = nullptr;   ///< A jump, call or return whose destination is yet to be seen.
  Site* delay_slot_ = nullptr; ///< Its delay slot, until that has run.
  bool is_delay_slot_counted_ = false;
  bool is_signalled_ = false;
  Address predicated_until_ = 0;
  Address interrupted_pc_ = 0;
  RegisterSet at_branch_{};
  RegisterSet interrupted_{};
};

} // namespace jitrig
