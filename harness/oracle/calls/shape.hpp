#pragma once

// A frame that runs at speed does not carry its own `Knowledge`. It points to a shape, which is
// that knowledge with the frame's address taken out. Frames that are alike have the same shape, so
// what was worked out for one, given its shape, holds for the next.

#include "harness/oracle/calls/knowledge.hpp"

#include <deque>
#include <unordered_set>

namespace jitrig {

/// Where a shape's frame is taken to be, far from both ends of the address space.
constexpr Address shape_caller_sp = Address{1} << 62U;

/// That a register or a slot of the frame holds an entry value, or some bits of one.
struct ValueCheck {
  std::uint64_t bits = 0;
  std::int32_t offset = 0; ///< From the caller's stack pointer.
  Slot source = no_slot;   ///< `no_slot` for the slot at `offset`.
  Column column = no_slot;
  std::uint8_t size = 0;
  std::uint8_t shift = 0;

  friend bool operator==(const ValueCheck&, const ValueCheck&) = default;
};

/// That a callee-saved register is as the caller left it.
inline ValueCheck unchanged(const Abi& abi, Slot slot) {
  const Register& reg = abi.registers[slot];
  return {.bits = reg.preserved_bits & low_bits(reg.size * 8U), .source = slot, .column = slot};
}

struct Shape {
  Knowledge knowledge{};
  /// Checks that passed, and whose register or slot has not been written since.
  std::vector<ValueCheck> held{};
  SlotMask unchanged = 0; ///< The registers that those show to be as they were on entry.

  const Shape* unverified = nullptr; ///< With nothing held.
  /// With only those checks held that a callee must leave true.
  const Shape* across_call = nullptr;
  const Shape* unseen = nullptr; ///< Once code that is not chosen runs in the frame.
  const Shape* vaguer = nullptr; ///< One step less particular; itself at the last.
};

/// Shared by a process's threads, and used under its lock. Shapes last for ever.
class ShapeTable {
public:
  /// `preserved` is every register that any function may preserve.
  ShapeTable(const Abi& abi, SlotMask preserved);

  const Shape* find(Knowledge knowledge, Address caller_sp, std::vector<ValueCheck> held = {});
  /// Needs no lock. `link` may be `no_slot`.
  const Shape* on_entry(Slot link) const { return entries_[std::min(link, max_slots)]; }
  /// Whether it is of a register that a callee must leave as it is.
  bool survives_calls(const ValueCheck& check) const;

private:
  struct Hash {
    std::size_t operator()(const Shape* shape) const;
  };
  struct Equal {
    bool operator()(const Shape* one, const Shape* other) const {
      return one->knowledge == other->knowledge && one->held == other->held;
    }
  };

  const Abi& abi_;
  SlotMask preserved_;
  std::deque<Shape> shapes_;
  std::unordered_set<const Shape*, Hash, Equal> index_;
  std::array<const Shape*, max_slots + 1> entries_{};
};

} // namespace jitrig
