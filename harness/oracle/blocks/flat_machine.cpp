#include "harness/oracle/blocks/flat_machine.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {

FlatMachine::FlatMachine(const Layout& layout, const void* state, const std::uint8_t* const* window)
    : layout_(layout), state_(static_cast<const std::uint8_t*>(state)), window_(window) {
  for_each_slot(layout.readable & ~(layout.computed | layout.in_window), [&](Slot slot) {
    ((layout.narrow & slot_bit(slot)) != 0 ? places_[slot].narrow : places_[slot].wide) =
        state_ + layout.offsets[slot];
  });
}

[[gnu::noinline]] std::uint64_t FlatMachine::find_value(Slot slot) {
  if ((layout_.in_window & slot_bit(slot)) != 0) {
    return load<std::uint64_t>(*window_ + layout_.offsets[slot]);
  }
  return (layout_.computed & slot_bit(slot)) != 0 ? compute(slot) : 0;
}

FlatMachine::Batch FlatMachine::gather(SlotMask slots) const {
  Batch batch{.slots = slots, .others = slots & (layout_.computed | layout_.in_window)};
  for_each_slot(slots & ~batch.others, [&](Slot slot) {
    ((layout_.narrow & slot_bit(slot)) != 0 ? batch.narrow : batch.wide)
        .push_back({layout_.offsets[slot], slot});
  });
  return batch;
}

[[gnu::noinline]] bool FlatMachine::extend_readable(AddressRange range) {
  constexpr Address page_size = 4096;
  if (const std::uint64_t version = layout_.map_version.load(std::memory_order_relaxed);
      version != map_version_) {
    map_version_ = version;
    readable_ = {};
    readable_before_ = {};
  }
  const AddressRange pages{range.begin & ~(page_size - 1), align_up(range.end, page_size)};
  if (range.begin > range.end || pages.end < range.end) {
    return false;
  }
  const auto has_it = [&](AddressRange known) {
    return known.begin <= range.begin && range.end <= known.end;
  };
  if (auto* known = std::ranges::find_if(readable_before_, has_it);
      known != readable_before_.end()) {
    std::swap(*known, readable_);
    std::rotate(readable_before_.begin(), known, known + 1);
    return true;
  }
  if (!is_readable(pages)) {
    return false;
  }
  if (pages.begin <= readable_.end && readable_.begin <= pages.end) {
    readable_ = {std::min(pages.begin, readable_.begin), std::max(pages.end, readable_.end)};
  } else {
    std::shift_right(readable_before_.begin(), readable_before_.end(), 1);
    readable_before_.front() = std::exchange(readable_, pages);
  }
  return true;
}

[[gnu::noinline]] const std::uint8_t* FlatMachine::with_windows(AddressRange range,
                                                                const std::uint8_t* bytes) {
  copy_.assign(bytes, bytes + range.size());
  show_windows(range.begin, copy_);
  return copy_.data();
}

bool FlatMachine::read(Address address, std::span<std::uint8_t> into) {
  const std::uint8_t* bytes = view({address, address + into.size()});
  if (bytes != nullptr) {
    std::copy_n(bytes, into.size(), into.begin());
  }
  return bytes != nullptr || into.empty();
}

} // namespace jitrig
