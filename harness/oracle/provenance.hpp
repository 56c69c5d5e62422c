#pragma once

// Comparing values cannot tell two registers that both hold zero apart, nor a saved value from one
// that an earlier call left in the same slot. So each frame also follows where the values that it
// was entered with have been copied to. That can only refute a rule whose value is right, and it
// gives way whenever an instruction was not understood.

#include "harness/unwind/row_evaluator.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// An origin is the column whose value on entry is meant.
class Provenance {
public:
  struct Home {
    Address address = 0;
    std::uint8_t size = 0;
    Column origin = no_slot;
  };

  /// Each of `preserved` holds its own value, and `link`, unless it is `no_slot`, the return
  /// address.
  void start(SlotMask preserved, Slot link);
  /// Something ran unseen, so that any register may hold anything.
  void forget_registers();
  /// At a tail call: each of `restored` holds its own value again, and `link` the return address.
  /// The saves below `lowest` are over.
  void confirm(SlotMask restored, Slot link, Address lowest);
  /// From here on nothing is refuted.
  void give_up() { escaped_ = all_slots; }

  /// The registers that hold the value of some origin.
  SlotMask holders() const { return holders_; }
  /// The base and index registers that `apply` would need.
  SlotMask needs(const Instruction& instruction, bool follow_memory) const;
  /// Without `follow_memory`, only saves are followed, which needs few register values.
  void apply(const Abi& abi, const Instruction& instruction, const RegisterSet& before, bool maybe,
             bool follow_memory);
  /// The quick form of `apply`, for an instruction that copies nothing that is held.
  void overwrite(SlotMask computed, SlotMask loaded) {
    touched_ |= computed | loaded;
    holders_ &= ~(computed | loaded);
    unsure_ = (unsure_ & ~computed) | loaded;
  }
  void add_home(Home home);
  /// Takes over what an out-of-line prologue saved at or above `lowest`, and did not restore.
  void inherit(const Provenance& callee, Address lowest);

  /// Of `origins`, those whose own register is known not to hold them.
  SlotMask displaced(SlotMask origins) const {
    const SlotMask doubtful = origins & ~((holders_ & ~moved_) | unsure_ | escaped_);
    return doubtful != 0 ? with_known_places(doubtful) : 0;
  }
  /// Whether the value of `origin` is known to be somewhere else, and not at `place`.
  bool refutes(Column origin, const Place& place) const {
    if (place.kind == Place::Kind::memory && (homed_ & slot_bit(origin)) != 0 &&
        first_home_[origin] == place.address) {
      return false;
    }
    return !(place.kind == Place::Kind::in_register && holds(place.slot, origin)) &&
           refutes_slowly(origin, place);
  }
  bool holds(Slot slot, Column origin) const {
    return (holders_ & slot_bit(slot)) != 0 && origin_in(slot) == origin;
  }
  /// A register that holds the origin, its own for preference; `no_slot` for none.
  Slot holder_of(Column origin) const;
  /// In the order of saving.
  const std::vector<Home>& homes() const { return homes_; }

private:
  Column origin_in(Slot slot) const {
    return (moved_ & slot_bit(slot)) != 0 ? origins_[slot] : slot;
  }
  void hold(Slot slot, Column origin);
  void store(const Abi& abi, const Effect& effect, const RegisterSet& before, bool maybe);
  void erase_homes(AddressRange range);
  SlotMask with_known_places(SlotMask origins) const;
  bool refutes_slowly(Column origin, const Place& place) const;

  SlotMask holders_ = 0;
  SlotMask moved_ = 0;  ///< Registers for which `origins_` counts; the others are their own origin.
  SlotMask unsure_ = 0; ///< Registers that may hold anything.
  SlotMask escaped_ = 0; ///< Origins that may have been copied anywhere.
  SlotMask touched_ = 0; ///< Registers that were written at all.
  SlotMask homed_ = 0;
  AddressRange home_span_{};
  std::vector<Home> homes_;
  std::array<Column, max_slots> origins_{};
  std::array<Address, max_slots> first_home_{};
};

} // namespace jitrig
