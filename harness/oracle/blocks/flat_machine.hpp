#pragma once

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
    std::uintptr_t memory_base = 0;
    /// Grows whenever memory may have become unreadable.
    std::atomic<std::uint64_t> map_version = 1;
    std::atomic<bool> has_threads = false;
  };

  /// The engine does not keep the program counter, so each probe says where it stands.
  void stand_at(Address pc) { pc_ = pc; }
  Address pc() final { return pc_; }
  /// Whether another thread could write to this one's frames.
  bool has_company() const { return layout_.has_threads.load(std::memory_order_relaxed); }

  std::uint64_t value(Slot slot) final {
    const Place& place = places_[slot];
    return place.base != nullptr ? place.read() : compute(slot);
  }
  /// For a register that is not computed, as the stack pointer never is.
  std::uint64_t stored_value(Slot slot) const { return places_[slot].read(); }
  SlotMask copy_registers(SlotMask wanted, std::span<std::uint64_t> into) final {
    const SlotMask slots = wanted & layout_.readable;
    visit_values(slots, to_copy_,
                 [&](std::size_t slot, std::uint64_t value) { into[slot] = value; });
    return slots;
  }
  SlotMask differing_registers(SlotMask wanted, const TargetRegisters& other) final {
    const std::span<const std::uint64_t> values = other.values();
    const SlotMask slots = wanted & layout_.readable & other.known;
    std::uint64_t difference = 0;
    const SlotMask stored = slots & ~layout_.computed;
    visit_values(stored, to_compare_, [&](std::size_t slot, std::uint64_t value) {
      difference |= value ^ values[slot];
    });
    SlotMask differing = difference == 0 ? 0 : Machine::differing_registers(stored, other);
    // Apart from the rest, since a condition register's scratch fields mostly do differ.
    for_each_slot(slots & layout_.computed, [&](Slot slot) {
      differing |= compute(slot) != values[slot] ? slot_bit(slot) : 0;
    });
    return differing;
  }
  const RegisterSet& registers(SlotMask wanted) final {
    // What an earlier caller asked for must stay good.
    for_each_slot(wanted & layout_.readable, [&](Slot slot) { registers_.set(slot, value(slot)); });
    return registers_;
  }

  const std::uint8_t* view(AddressRange range) final {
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
  struct Place {
    const std::uint8_t* const* base = nullptr; ///< Null for a register that is computed.
    std::ptrdiff_t offset = 0;
    std::uint64_t bits = 0;

    std::uint64_t read() const { return load(*base + offset) & bits; }
  };

  /// Neighbouring slots that lie at even steps in the engine's state too.
  struct Run {
    Place first{};
    std::ptrdiff_t step = 0;
    std::size_t begin = 0;
    std::size_t end = 0;
  };
  /// A set of registers that is read again and again.
  struct Runs {
    SlotMask slots = 0;
    std::vector<Run> runs{};
  };

  static std::uint64_t load(const std::uint8_t* from) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, sizeof word);
    return word;
  }
  template <typename Visitor> void visit_values(SlotMask slots, Runs& latest, Visitor visit) {
    if (latest.slots != slots) [[unlikely]] {
      latest = find_runs(slots);
    }
    for (const Run run : latest.runs) {
      const std::uint8_t* from = *run.first.base + run.first.offset;
#pragma GCC unroll 2
      for (std::size_t slot = run.begin; slot != run.end; ++slot, from += run.step) {
        visit(slot, load(from) & run.first.bits);
      }
    }
    for_each_slot(slots & layout_.computed, [&](Slot slot) { visit(slot, compute(slot)); });
  }
  Runs find_runs(SlotMask slots) const;
  bool extend_readable(AddressRange range);
  const std::uint8_t* with_windows(AddressRange range, const std::uint8_t* bytes);

  const Layout& layout_;
  const std::uint8_t* state_;
  const std::uint8_t* const* window_;
  std::array<Place, max_slots> places_{};
  Runs to_copy_;
  Runs to_compare_;
  Address pc_ = 0;
  /// Part of the stack, as a rule.
  AddressRange readable_{};
  std::uint64_t map_version_ = 0;
  RegisterSet registers_{};
  Bytes copy_;
};

} // namespace jitrig
