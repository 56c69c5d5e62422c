#pragma once

#include "harness/oracle/calls/provenance.hpp"

namespace jitrig {

/// Something other than one of its own instructions that changes what is known of a frame.
struct Revision {
  enum class Kind : std::uint8_t {
    /// Each of `slots` holds its entry value again, and `link` the return address.
    tail_call,
    callee_changed, ///< A callee returned with `slots` changed.
    callee_saved,   ///< A callee that was not followed may have saved registers for the frame.
    handed_over,    ///< A jump led to other code, for which the frame may have been built.
    registers_lost, ///< Control came back by an unusual way.
    rebuilt,        ///< Its return address is found elsewhere, so its slots say nothing.
    cut_short,      ///< An instruction whose effects were applied in advance did not complete.
  };

  Kind kind = Kind::registers_lost;
  Slot link = no_slot;
  SlotMask slots = 0;

  friend bool operator==(const Revision&, const Revision&) = default;
};

/// How closely a frame's instructions are followed. Each step down refutes less by provenance;
/// values are compared all the same.
enum class Sight : std::uint8_t {
  exact,
  blurred, ///< Only what is held and saved.
  blind,   ///< Not at all.
  unseen,  ///< Its code is not chosen, so its instructions run unobserved.
};

/// What has happened to a frame's entry values since it was entered.
struct Knowledge {
  Provenance provenance{};
  SlotMask waived = 0;                    ///< Registers that a callee changed under it.
  bool has_popped_return_address = false; ///< At some time, and gone on.
  bool is_signed = false;                 ///< Whether its return address is.
  bool signed_known = true;
  Signing signing = Signing::first_key;
  Sight sight = Sight::exact;

  /// As at a function's first instruction. `link` is `no_slot` where the call pushed.
  void start(const Abi& abi, SlotMask preserved, Slot link, Address caller_sp);
  void revise(const Abi& abi, const Revision& revision, Address caller_sp);
  void lose_sight(Sight lower);

  friend bool operator==(const Knowledge&, const Knowledge&) = default;
};

} // namespace jitrig
