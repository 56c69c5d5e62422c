#pragma once

#include "harness/oracle/blocks/company.hpp"
#include "harness/support/machine_state.hpp"

#include <atomic>
#include <cstring>

namespace jitrig {

/// A thread whose registers and memory lie in our own address space, so that reading one is a load.
class FlatMachine : public Machine {
public:
  /// What the threads of a process have in common.
  struct Layout {
    std::array<std::int32_t, max_slots> offsets{};
    SlotMask readable = 0;
    SlotMask narrow = 0;    ///< Four bytes.
    SlotMask in_window = 0; ///< The offset is from where the window pointer points.
    SlotMask computed = 0;
    SlotMask passed = 0; ///< A probe can be given their values. The stack pointer is one.
    std::uintptr_t memory_base = 0;
    /// Grows whenever memory may have become unreadable.
    std::atomic<std::uint64_t> map_version = 1;
    std::atomic<bool> has_threads = false;
    Company company{};
  };

  /// The engine does not keep the program counter, so each probe says where it stands.
  void stand_at(Address pc) { pc_ = pc; }
  Address pc() final { return pc_; }
  bool has_other_threads() const { return layout_.has_threads.load(std::memory_order_relaxed); }
  const Company& company() const { return layout_.company; }

  [[gnu::always_inline]] std::uint64_t value(Slot slot) final {
    // A load wider than the register would have to wait for the engine's latest store to it.
    const Place& place = places_[slot];
    return place.wide != nullptr     ? load<std::uint64_t>(place.wide)
           : place.narrow != nullptr ? load<std::uint32_t>(place.narrow)
                                     : find_value(slot);
  }
  [[gnu::always_inline]] SlotMask copy_registers(SlotMask wanted,
                                                 std::span<std::uint64_t> into) final {
    const SlotMask slots = wanted & layout_.readable;
    visit_values(slots, to_copy_,
                 [&](std::size_t slot, std::uint64_t value) { into[slot] = value; });
    return slots;
  }
  SlotMask differing_registers(SlotMask wanted, const TargetRegisters& other) final {
    const std::span<const std::uint64_t> values = other.values();
    SlotMask differing = 0;
    const auto compare = [&](std::size_t slot, std::uint64_t value) {
      if (value != values[slot]) [[unlikely]] {
        differing |= SlotMask{1} << slot;
      }
    };
    // The batch is of the widest set. The parts of that are too many to gather.
    const SlotMask slots = wanted & layout_.readable & other.known;
    if ((to_compare_.slots & ~slots) == 0) {
      visit_values(slots, to_compare_, compare);
    } else {
      for_each_slot(slots, [&](Slot slot) { compare(slot, value(slot)); });
    }
    return differing;
  }
  const RegisterSet& registers(SlotMask wanted) final {
    // What an earlier caller asked for must stay good.
    const SlotMask slots = wanted & layout_.readable;
    if (slots == layout_.readable) {
      visit_values(slots, all_,
                   [&](std::size_t slot, std::uint64_t value) { registers_.values[slot] = value; });
    } else {
      for_each_slot(slots, [&](Slot slot) { registers_.values[slot] = value(slot); });
    }
    registers_.known |= slots;
    return registers_;
  }

  [[gnu::always_inline]] const std::uint8_t* view(AddressRange range) final {
    if (range.begin < readable_.begin || range.end > readable_.end || range.begin > range.end ||
        map_version_ != layout_.map_version.load(std::memory_order_relaxed)) [[unlikely]] {
      if (!extend_readable(range)) {
        return nullptr;
      }
    }
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(layout_.memory_base + range.begin);
    return window_ == nullptr ? bytes : with_windows(range, bytes);
  }
  bool read(Address address, std::span<std::uint8_t> into) final;

protected:
  /// `window` is null where there are no register windows.
  FlatMachine(const Layout& layout, const void* state, const std::uint8_t* const* window);

  virtual std::uint64_t compute(Slot slot) = 0;
  virtual bool is_readable(AddressRange range) = 0;
  /// Lays the windows that are not yet in memory over a copy of it.
  virtual void show_windows(Address address, std::span<std::uint8_t> copy) = 0;

private:
  /// Where a register always lies, by its size. Both are null for one that moves or is computed.
  struct Place {
    const std::uint8_t* wide = nullptr;
    const std::uint8_t* narrow = nullptr;
  };

  /// A register that always lies at the same place in the engine's state.
  struct Word {
    std::ptrdiff_t offset = 0;
    std::size_t slot = 0;
  };
  /// A set of registers that is read again and again.
  struct Batch {
    SlotMask slots = 0;
    std::vector<Word> wide{};
    std::vector<Word> narrow{};
    SlotMask others = 0;
  };

  template <typename Unsigned>
  [[gnu::always_inline]] static Unsigned load(const std::uint8_t* from) {
    Unsigned word = 0;
    std::memcpy(&word, from, sizeof word);
    return word;
  }
  template <typename Visitor>
  [[gnu::always_inline]] void visit_values(SlotMask slots, Batch& latest, Visitor visit) {
    if (latest.slots != slots) [[unlikely]] {
      latest = gather(slots);
    }
    const std::uint8_t* state = state_;
#pragma GCC unroll 4
    for (const Word& word : latest.wide) {
      visit(word.slot, load<std::uint64_t>(state + word.offset));
    }
#pragma GCC unroll 4
    for (const Word& word : latest.narrow) {
      visit(word.slot, load<std::uint32_t>(state + word.offset));
    }
    for (SlotMask rest = latest.others; rest != 0; rest &= rest - 1) {
      const auto slot = static_cast<Slot>(std::countr_zero(rest));
      visit(slot, value(slot));
    }
  }
  std::uint64_t find_value(Slot slot);
  Batch gather(SlotMask slots) const;
  bool extend_readable(AddressRange range);
  const std::uint8_t* with_windows(AddressRange range, const std::uint8_t* bytes);

  const Layout& layout_;
  const std::uint8_t* state_;
  const std::uint8_t* const* window_;
  std::array<Place, max_slots> places_{};
  Batch to_copy_;
  Batch to_compare_;
  Batch all_;
  Address pc_ = 0;
  /// Part of the stack, as a rule.
  AddressRange readable_{};
  /// Such as code, between whose reads the stack is read. Asking the engine may be a system call.
  std::array<AddressRange, 4> readable_before_{};
  std::uint64_t map_version_ = 0;
  RegisterSet registers_{};
  Bytes copy_;
};

} // namespace jitrig
