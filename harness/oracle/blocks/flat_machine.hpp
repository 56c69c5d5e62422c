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
    const SlotMask bit = SlotMask{1} << slot;
    if ((unusual_ & bit) == 0) [[likely]] {
      return load<std::uint64_t>(state_ + layout_.offsets[slot]);
    }
    if ((layout_.narrow & bit) != 0) {
      return load<std::uint32_t>(state_ + layout_.offsets[slot]);
    }
    return (layout_.in_window & bit) != 0  ? load<std::uint64_t>(*window_ + layout_.offsets[slot])
           : (layout_.computed & bit) != 0 ? compute(slot)
                                           : 0;
  }
  void copy_registers(SlotMask wanted, RegisterSet& into) final {
    into.known = wanted & layout_.readable;
    for_each_slot(into.known, [&](Slot slot) { into.values[slot] = value(slot); });
  }
  const RegisterSet& registers(SlotMask wanted) final {
    // What an earlier caller asked for must stay good.
    const SlotMask earlier = registers_.known;
    copy_registers(wanted, registers_);
    registers_.known |= earlier;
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
  FlatMachine(const Layout& layout, const void* state, const std::uint8_t* const* window)
      : layout_(layout), state_(static_cast<const std::uint8_t*>(state)), window_(window),
        unusual_(layout.narrow | layout.in_window | layout.computed | ~layout.readable) {}

  virtual std::uint64_t compute(Slot slot) = 0;
  virtual bool is_readable(AddressRange range) = 0;
  /// Lays the windows that are not yet in memory over a copy of it.
  virtual void show_windows(Address address, std::span<std::uint8_t> copy) = 0;

private:
  template <typename Word> static Word load(const std::uint8_t* from) {
    Word word;
    std::memcpy(&word, from, sizeof word);
    return word;
  }
  bool extend_readable(AddressRange range);
  const std::uint8_t* with_windows(AddressRange range, const std::uint8_t* bytes);

  const Layout& layout_;
  const std::uint8_t* state_;
  const std::uint8_t* const* window_;
  SlotMask unusual_;
  Address pc_ = 0;
  /// Part of the stack, as a rule.
  AddressRange readable_{};
  std::uint64_t map_version_ = 0;
  RegisterSet registers_{};
  Bytes copy_;
};

} // namespace jitrig
