#include "harness/support/machine_state.hpp"

#include <algorithm>

namespace jitrig {

Bytes read_readable(Memory& memory, AddressRange range) {
  constexpr Address smallest_page = 4096;
  // It grows with what can be read, since the size may come from the guest.
  Bytes bytes;
  std::size_t filled = 0;
  while (filled < range.size()) {
    const Address at = range.begin + filled;
    const std::size_t count =
        std::min<std::size_t>(range.size() - filled, smallest_page - at % smallest_page);
    bytes.resize(filled + count);
    if (!memory.read(at, std::span(bytes).subspan(filled, count))) {
      break;
    }
    filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

void TargetRegisters::assign(const RegisterSet& registers) {
  known = registers.known;
  std::ranges::copy(std::span(registers.values).first(values().size()), values().begin());
}

RegisterSet TargetRegisters::unpack() const {
  RegisterSet registers{.known = known};
  std::ranges::copy(values(), registers.values.begin());
  registers.values.back() = words_.front();
  return registers;
}

SlotMask Machine::differing_registers(SlotMask wanted, const TargetRegisters& other) {
  const RegisterSet& now = registers(wanted);
  SlotMask differing = 0;
  for_each_slot(wanted & now.known & other.known, [&](Slot slot) {
    differing |= now.values[slot] != other[slot] ? slot_bit(slot) : 0;
  });
  return differing;
}

SlotMask Machine::copy_registers(SlotMask wanted, std::span<std::uint64_t> into) {
  const RegisterSet& all = registers(wanted);
  for_each_slot(wanted & all.known, [&](Slot slot) { into[slot] = all.values[slot]; });
  return wanted & all.known;
}

PieceMemory::PieceMemory(std::span<const MemoryPiece> pieces) : pieces_(pieces) {
  const auto is_out_of_order = [](const MemoryPiece& piece, const MemoryPiece& next) {
    return next.address < piece.address || next.address - piece.address < piece.bytes.size();
  };
  is_ascending_ = std::ranges::adjacent_find(pieces, is_out_of_order) == pieces.end();
}

bool PieceMemory::read(Address address, std::span<std::uint8_t> into) {
  std::span<const MemoryPiece> candidates = pieces_;
  if (is_ascending_) {
    const auto after = std::ranges::upper_bound(pieces_, address, {}, &MemoryPiece::address);
    candidates = {after == pieces_.begin() ? after : after - 1, after};
  }
  for (const auto& [begin, bytes] : candidates) {
    if (address >= begin && address - begin <= bytes.size() &&
        into.size() <= bytes.size() - (address - begin)) {
      std::ranges::copy(ByteView(bytes).subspan(address - begin, into.size()), into.begin());
      return true;
    }
  }
  return into.empty();
}

} // namespace jitrig
