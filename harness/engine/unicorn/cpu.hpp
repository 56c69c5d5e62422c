#pragma once

#include "harness/support/machine_state.hpp"
#include "targets/engine_binding.hpp"
#include "targets/target.hpp"

#include <unicorn/unicorn.h>

#include <unordered_map>

namespace jitrig {

/// Throws `Error` unless Unicorn succeeded in `doing` something.
void check_unicorn(uc_err error, std::string_view doing);

/// Turns a register's bytes in the target's order into the host's, or back.
inline Bytes swap_with_host(ByteView value, ByteOrder order) {
  return order == ByteOrder::big ? Bytes(value.rbegin(), value.rend())
                                 : Bytes(value.begin(), value.end());
}

/// A Unicorn instance, set up as Linux would leave a CPU, and its registers.
class UnicornCpu {
public:
  explicit UnicornCpu(const Target& target);

  uc_engine* handle() const { return handle_.get(); }

  /// Call this whenever the guest has run.
  void forget_registers() { registers_.known = 0; }
  const RegisterSet& registers(SlotMask wanted) {
    if (const SlotMask missing = wanted & readable_ & ~registers_.known; missing != 0) {
      fetch(missing);
    }
    return registers_;
  }
  void set_register(Slot slot, std::uint64_t value);

  /// Between runs only: within a hook, Unicorn may not have stored it.
  Address stored_pc() const;
  void store_pc(Address pc);
  /// The mode bit that the next instruction's address carries.
  Address mode_bits() const { return mode_id_ ? read_mode_bits() : 0; }

  /// `value` is as wide as the register, in the host's byte order.
  void read(int id, std::span<std::uint8_t> value) const;
  void write(int id, ByteView value);

private:
  /// How to read one set of slots with a single call.
  struct Batch {
    std::vector<int> ids{};
    std::vector<void*> places{};
    std::vector<Slot> through_scratch{}; ///< Those that are not simply a 64-bit value.
    std::vector<Slot> one_by_one{};      ///< Those that the binding reads in its own way.
  };
  /// Unicorn takes no size, and may store more than the protocol carries.
  using Scratch = std::array<std::uint64_t, 8>;

  void open();
  void prepare();
  void fetch(SlotMask missing);
  Batch plan(SlotMask slots);
  Address read_mode_bits() const;

  const Abi& abi_;
  const EngineBinding& binding_;
  std::unique_ptr<uc_engine, uc_err (*)(uc_engine*)> handle_{nullptr, uc_close};
  std::array<const RemoteRegister*, max_slots> by_slot_{};
  SlotMask readable_ = 0;
  int pc_id_ = 0;
  std::optional<int> mode_id_;

  RegisterSet registers_;
  std::array<Scratch, max_slots> scratch_{};
  std::array<std::uint64_t, max_slots> value_masks_{};
  std::unordered_map<SlotMask, Batch> batches_;
  SlotMask latest_slots_ = 0;
  Batch* latest_batch_ = nullptr;
};

} // namespace jitrig
