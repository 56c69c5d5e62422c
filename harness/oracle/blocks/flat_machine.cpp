#include "harness/oracle/blocks/flat_machine.hpp"

#include <algorithm>

namespace jitrig {

FlatMachine::FlatMachine(const Layout& layout, const void* state, const std::uint8_t* const* window)
    : layout_(layout), state_(static_cast<const std::uint8_t*>(state)), window_(window) {
  for_each_slot(~layout.computed, [&](Slot slot) {
    const auto is_in = [&](SlotMask slots) { return (slots & slot_bit(slot)) != 0; };
    places_[slot] = {is_in(layout.in_window) ? window_ : &state_, layout.offsets[slot],
                     low_bits(!is_in(layout.readable) ? 0
                              : is_in(layout.narrow)  ? 32
                                                      : 64)};
  });
}

FlatMachine::Runs FlatMachine::find_runs(SlotMask slots) const {
  std::vector<Run> runs;
  for_each_slot(slots & ~layout_.computed, [&](Slot slot) {
    const Place& place = places_[slot];
    if (!runs.empty() && runs.back().end == slot) {
      Run& run = runs.back();
      const std::ptrdiff_t step = place.offset - places_[slot - 1].offset;
      if (place.base == run.first.base && place.bits == run.first.bits &&
          (run.end - run.begin == 1 || step == run.step)) {
        run.step = step;
        ++run.end;
        return;
      }
    }
    runs.push_back({place, 0, slot, slot + std::size_t{1}});
  });
  return {slots, std::move(runs)};
}

bool FlatMachine::extend_readable(AddressRange range) {
  constexpr Address page_size = 4096;
  const std::uint64_t version = layout_.map_version.load(std::memory_order_relaxed);
  const AddressRange pages{range.begin & ~(page_size - 1), align_up(range.end, page_size)};
  if (range.begin > range.end || pages.end < range.end || !is_readable(pages)) {
    return false;
  }
  const bool adjoins =
      version == map_version_ && pages.begin <= readable_.end && readable_.begin <= pages.end;
  readable_ = adjoins ? AddressRange{std::min(pages.begin, readable_.begin),
                                     std::max(pages.end, readable_.end)}
                      : pages;
  map_version_ = version;
  return true;
}

const std::uint8_t* FlatMachine::with_windows(AddressRange range, const std::uint8_t* bytes) {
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
