#include "harness/oracle/blocks/flat_machine.hpp"

#include <algorithm>

namespace jitrig {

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
