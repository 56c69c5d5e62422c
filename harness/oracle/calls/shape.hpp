#pragma once

// A frame that runs at speed does not carry its own `Knowledge`. It points to a shape, which is
// that knowledge with the frame's address taken out. Frames that are alike have the same shape, so
// what was worked out for one, given its shape, holds for the next.

#include "harness/oracle/calls/knowledge.hpp"
#include "harness/oracle/calls/truth.hpp"

#include "harness/oracle/dense_memory.hpp"

#include <deque>
#include <unordered_set>

namespace jitrig {

/// Where a shape's frame is taken to be, far from both ends of the address space.
constexpr Address shape_caller_sp = Address{1} << 62U;

/// That a register or a slot of the frame holds an entry value, or some bits of one. With the
/// CFA's column, that a register points at `offset`.
struct ValueCheck {
  std::uint64_t bits = 0;
  std::int32_t offset = 0; ///< From the caller's stack pointer.
  Slot source = no_slot;   ///< `no_slot` for the slot at `offset`.
  Column column = no_slot;
  std::uint8_t size = 0;
  std::uint8_t shift = 0;

  std::uint64_t hash() const {
    return static_cast<std::uint64_t>(offset) << 16U | unsigned{source} << 8U | column;
  }
  friend bool operator==(const ValueCheck&, const ValueCheck&) = default;
};

/// That a callee-saved register is as the caller left it.
inline ValueCheck unchanged(const Abi& abi, Slot slot) {
  const Register& reg = abi.registers[slot];
  return {.bits = reg.preserved_bits & low_bits(reg.size * 8U), .source = slot, .column = slot};
}

/// Checks of slots, ready to be made.
class SlotChecks {
public:
  SlotChecks() = default;
  /// `checks` must last.
  SlotChecks(std::span<const ValueCheck> checks, ByteOrder order);

  bool empty() const { return count_ == 0; }
  template <typename AnyMemory>
  [[gnu::always_inline]] bool pass(const Truth& frame, AnyMemory& memory) const {
    const Address begin = frame.caller_sp + static_cast<Address>(begin_);
    const std::uint8_t* slots = empty() ? nullptr : memory.view({begin, begin + size_});
    if (slots == nullptr) {
      return empty();
    }
    const auto compare = [&](auto value_of) {
      std::uint64_t difference = 0;
      for (const ValueCheck& check : std::span(checks_, count_)) {
        difference |=
            (value_of(check, slots + (check.offset - begin_)) ^ frame.entry[check.column]) &
            check.bits;
      }
      return difference == 0;
    };
    if (has_only_words_) {
      return compare([](const ValueCheck& /*check*/, const std::uint8_t* slot) {
        return load_unsigned({slot, 8}, ByteOrder::little);
      });
    }
    return compare([&](const ValueCheck& check, const std::uint8_t* slot) {
      return load_unsigned({slot, check.size}, order_) << check.shift;
    });
  }

private:
  const ValueCheck* checks_ = nullptr;
  std::int32_t begin_ = 0;
  std::uint32_t size_ = 0;
  std::uint16_t count_ = 0;
  ByteOrder order_ = ByteOrder::little;
  bool has_only_words_ = false; ///< Whole registers of 8 bytes, little-endian.
};

struct alignas(cache_line_size) Shape {
  const Shape* unverified = nullptr; ///< With nothing held.
  /// With only those checks held that a callee must leave true.
  const Shape* across_call = nullptr;
  const Shape* unseen = nullptr; ///< Once code that is not chosen runs in the frame.
  SlotChecks held_slots{};
  SlotMask unchanged = 0;        ///< The registers that `held` shows to be as they were on entry.
  const Shape* vaguer = nullptr; ///< One step less particular; itself at the last.

  Knowledge knowledge{};
  /// Checks that passed, and whose register or slot has not been written since. Slots come last.
  std::vector<ValueCheck> held{};
};

/// Shared by a process's threads, and used under its lock. Shapes last for ever.
class ShapeTable {
public:
  /// `preserved` is every register that any function may preserve.
  ShapeTable(const Abi& abi, SlotMask preserved);

  const Shape* find(const Knowledge& knowledge, Address caller_sp,
                    std::span<const ValueCheck> held = {});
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
  Shape wanted_; ///< Kept for its memory.
  std::deque<Shape> shapes_;
  std::unordered_set<const Shape*, Hash, Equal> index_;
  std::array<const Shape*, max_slots + 1> entries_{};
};

} // namespace jitrig
