#pragma once

// Comparing values cannot tell two registers that both hold zero apart, nor a saved value from one
// that an earlier call left in the same slot. So each frame also follows where the values that it
// was entered with have been copied to. That can only refute a rule whose value is right, and it
// gives way whenever an instruction was not understood.

#include "harness/unwind/row_evaluator.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

constexpr std::size_t mix_hash(std::size_t hash, std::uint64_t value) {
  return std::rotl((hash ^ value) * 0x9e3779b97f4a7c15, 29);
}

/// Where a load or a store goes; nothing when a register that it needs has no value.
inline std::optional<Address> effect_address(const Abi& abi, const Effect& effect,
                                             const RegisterSet& before) {
  if (!before.has(effect.base) || (effect.index != no_slot && !before.has(effect.index))) {
    return std::nullopt;
  }
  const Address index = effect.index != no_slot ? before.values[effect.index] : 0;
  return abi.wrap(before.values[effect.base] + index + static_cast<Address>(effect.value));
}

/// The effect that sets the stack pointer from anything but itself and the frame pointer, or null.
const Effect* stack_pointer_load(const Abi& abi, const Instruction& instruction);

inline bool loads_stack_pointer(const Abi& abi, const Instruction& instruction) {
  return stack_pointer_load(abi, instruction) != nullptr;
}

/// An origin is the column whose value on entry is meant.
class Provenance {
public:
  struct Home {
    Address address = 0;
    std::uint8_t size = 0;
    Column origin = no_slot;

    friend bool operator==(const Home&, const Home&) = default;
  };

  /// Each of `preserved` holds its own value, and `link`, unless it is `no_slot`, the return
  /// address.
  void start(SlotMask preserved, Slot link);
  /// Something ran unseen, so that any register may hold anything.
  void forget_registers();
  /// At a tail call: each of `restored` holds its own value again, and `link` the return address.
  /// The saves below `lowest` are over.
  void confirm(SlotMask restored, Slot link, Address lowest);
  /// These origins reach the stack only by stores that are followed.
  void trust_stores_of(SlotMask origins) { unstored_ = origins; }
  bool trusts_stores() const { return unstored_ != 0; }
  /// From here on nothing is refuted.
  void give_up() {
    escaped_ = all_slots;
    unstored_ = 0;
  }
  /// Something unseen may have saved what has no home yet.
  void allow_unseen_saves() {
    escaped_ |= ~homed_;
    unstored_ = 0;
  }
  /// A callee may have saved whatever the registers held.
  void allow_saves_by_callee(const Abi& abi) {
    trust_only_lost(abi);
    escaped_ |= ~homed_ & ~unstored_;
  }
  /// Keeps only what is known to be held or saved, which varies less from path to path.
  void blur();
  void move_homes(Address distance);
  /// Drops what has no meaning, so that alike frames compare equal.
  void normalise(SlotMask preserved);
  std::size_t hash() const;
  friend bool operator==(const Provenance&, const Provenance&) = default;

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
    foreign_ = (foreign_ & ~computed) | loaded;
  }
  void add_home(Home home);
  /// The registers that it saved and never wrote, as an out-of-line prologue does.
  SlotMask saved_for_caller() const {
    return homed_ & ~touched_ & ~slot_bit(return_address_column);
  }
  /// The registers that it saved, overwrote and loaded again.
  SlotMask restored() const { return homed_ & touched_ & holders_ & ~moved_; }
  /// Takes over what an out-of-line prologue saved at or above `lowest`, and did not restore.
  void inherit(const Abi& abi, const Provenance& callee, Address lowest);

  /// Of `origins`, those whose own register is known not to hold them.
  SlotMask displaced(SlotMask origins) const {
    const SlotMask doubtful = origins & ~((holders_ & ~moved_) | unsure_ | escaped_);
    return doubtful != 0 ? with_known_places(doubtful) : 0;
  }
  /// Whether the value of `origin` is known to be somewhere else, and not at `place`.
  bool refutes(Column origin, const Place& place) const {
    if (place.kind == Place::Kind::memory && (homed_ & slot_bit(origin)) != 0 &&
        homes_[first_home_[origin]].address == place.address) {
      return false;
    }
    return !(place.kind == Place::Kind::in_register && holds(place.slot, origin)) &&
           refutes_slowly(origin, place);
  }
  bool may_be_saved_unseen(Column origin) const {
    return (homed_ & slot_bit(origin)) == 0 &&
           ((escaped_ & slot_bit(origin)) != 0 || holder_of(origin) == no_slot);
  }
  bool holds(Slot slot, Column origin) const {
    return (holders_ & slot_bit(slot)) != 0 && origin_in(slot) == origin;
  }
  std::optional<Column> origin_of(Slot slot) const {
    return (holders_ & slot_bit(slot)) != 0 ? std::optional(origin_in(slot)) : std::nullopt;
  }
  /// A register that holds the origin, its own for preference; `no_slot` for none.
  Slot holder_of(Column origin) const;
  /// In the order of saving.
  const std::vector<Home>& homes() const { return homes_; }
  SlotMask homed() const { return homed_; }

  void visit_fields(auto&& visit) {
    visit(holders_, moved_, unsure_, foreign_, escaped_, touched_, homed_, unstored_, home_span_,
          origins_, first_home_, homes_);
  }

private:
  Column origin_in(Slot slot) const {
    return (moved_ & slot_bit(slot)) != 0 ? origins_[slot] : slot;
  }
  void hold(Slot slot, Column origin);
  /// Leaves as unstored the origins that no register holds any more.
  void trust_only_lost(const Abi& abi);
  void store(const Abi& abi, const Effect& effect, const RegisterSet& before, bool maybe);
  void erase_homes(AddressRange range);
  SlotMask with_known_places(SlotMask origins) const;
  bool refutes_slowly(Column origin, const Place& place) const;

  SlotMask holders_ = 0;
  SlotMask moved_ = 0;  ///< Registers for which `origins_` counts; the others are their own origin.
  SlotMask unsure_ = 0; ///< Registers that may hold the value of an origin.
  /// Those of them that may hold one which was never saved, by way of a register that is not
  /// listed.
  SlotMask foreign_ = 0;
  SlotMask escaped_ = 0; ///< Origins that may have been copied anywhere.
  SlotMask touched_ = 0; ///< Registers that were written at all.
  SlotMask homed_ = 0;
  /// Origins that the frame has surely put in no slot, so that any copy there is an older one.
  SlotMask unstored_ = 0;
  AddressRange home_span_{};
  std::vector<Home> homes_;
  std::array<Column, max_slots> origins_{};
  std::array<std::uint8_t, max_slots> first_home_{}; ///< An index into `homes_`.
};

} // namespace jitrig
