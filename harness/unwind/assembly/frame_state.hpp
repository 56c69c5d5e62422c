#pragma once

// What is certain at one instruction, on every path to it, in terms of the function's entry.

#include "harness/support/machine_state.hpp"
#include "harness/unwind/row.hpp"
#include "targets/decoder.hpp"

namespace jitrig::assembly {

/// A base that stays the same throughout one call of the function, plus a constant.
struct Value {
  enum class Base : std::uint8_t {
    unknown,
    zero,
    entry, ///< What the register in slot `id` held on entry.
    return_address,
    signed_return_address,
    anchor, ///< The stack pointer after the instruction at offset `id`, which aligned or grew it.
    shadow_stack, ///< The top of the stack of return addresses that slot `id` points to.
  };

  Base base = Base::unknown;
  std::uint32_t id = 0;
  std::int64_t offset = 0;

  static Value entry(Slot slot) { return {Base::entry, slot}; }
  bool is_known() const { return base != Base::unknown; }
  bool is_return_address() const {
    return (base == Base::return_address || base == Base::signed_return_address) && offset == 0;
  }
  bool shares_base(const Value& other) const {
    return is_known() && base == other.base && id == other.id;
  }
  friend bool operator==(const Value&, const Value&) = default;
};

/// A value on the stack.
struct Cell {
  Value address{};
  std::uint16_t size = 0;
  Value value{};

  friend bool operator==(const Cell&, const Cell&) = default;
};

/// Assumes what every ABI demands: that a callee, or a store through a pointer of unknown origin,
/// leaves saved registers alone.
class FrameState {
public:
  /// At a function's first instruction.
  explicit FrameState(const Abi& abi);
  /// At the first instruction of code that continues in a frame, whose CFA is on a register.
  FrameState(const Abi& abi, const Row& row);

  const Abi& abi() const { return *abi_; }
  SlotMask callee_saved() const { return callee_saved_; }
  Slot sp_slot() const { return sp_; }
  Slot link_slot() const { return link_; }

  Value in(Slot slot) const { return slot < registers_.size() ? registers_[slot] : Value{}; }
  Value at(const Value& address, std::size_t size) const;
  /// The oldest first.
  const std::vector<Cell>& cells() const { return cells_; }
  Value cfa() const { return plus(Value::entry(sp_), abi_->entry_cfa_offset()); }
  bool points_into_frame(const Value& value) const { return value.shares_base(Value::entry(sp_)); }
  /// Whether the register got its caller's value back, rather than never losing it.
  bool was_restored(Slot slot) const { return (restored_ & slot_bit(slot)) != 0; }
  Value plus(Value value, std::int64_t amount) const;
  /// `to` less `from`, which have one base.
  static std::int64_t distance(const Value& from, const Value& to) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(to.offset) -
                                     static_cast<std::uint64_t>(from.offset));
  }

  /// A register whose value has the base of `value`. Tries `first`, then the stack pointer.
  std::optional<Slot> register_near(const Value& value, Slot first = no_slot) const;
  /// Whether some register leads to the cell's address.
  bool can_reach(const Cell& cell) const;
  /// Whether the cell lies below the stack and its red zone, where a signal may overwrite it.
  bool is_popped(const Cell& cell) const;
  /// A cell that holds an address in the frame, where no register does.
  const Cell* cell_with_frame_address() const;
  bool knows_cfa() const;
  /// Which wholly preserved registers still have their caller's value somewhere. The stack
  /// pointer's bit stands for the CFA, and `return_address_bit` for the return address.
  SlotMask recoverable() const;
  static constexpr SlotMask return_address_bit = slot_bit(max_slots - 1);
  /// Whether the register has its caller's value, and nothing else does.
  bool holds_only_copy(Slot slot) const;
  /// Whether every wholly preserved register holds its caller's value.
  bool registers_are_intact() const;

  /// Returns what the instruction loads into the program counter, if anything.
  /// `before` is a copy of this state.
  Value execute(const Instruction& instruction, std::uint32_t offset, const FrameState& before);
  /// A quick look: true only if `execute` would change nothing.
  bool is_unaffected_by(const Instruction& instruction) const;
  /// Forgets what a callee may overwrite.
  void enter_callee();
  void set(Slot slot, Value value) { registers_.at(slot) = value; }
  /// Keeps what both agree on.
  void meet(const FrameState& other);

  /// Whether `meet` would keep everything.
  bool is_implied_by(const FrameState& other) const;

  friend bool operator==(const FrameState&, const FrameState&) = default;

private:
  Value sum(const Value& left, const Value& right) const;
  Value address_of(const Effect& effect) const;
  bool may_be_shadow_stack(Slot base) const;
  Value result_of(const Effect& effect) const;
  void store(const Value& address, std::uint16_t size, const Value& value);
  bool is_worth_keeping(const Cell& cell) const;

  const Abi* abi_;
  Slot sp_;
  Slot link_;
  SlotMask callee_saved_;
  SlotMask whole_ = 0; ///< Of those, the ones that are preserved whole, and so restored by a load.
  SlotMask restored_ = 0;
  std::vector<Value> registers_;
  std::vector<Cell> cells_;
};

} // namespace jitrig::assembly
