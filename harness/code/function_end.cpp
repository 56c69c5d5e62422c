#include "harness/code/function_end.hpp"

namespace jitrig {

AddressRange guess_function(const Abi& abi, Decoder& decoder, Address pc, Address limit,
                            Memory& memory) {
  constexpr std::uint64_t max_size = 1U << 16U;
  const Address start = abi.without_mode(pc);
  const AddressRange room{start, start + std::min({max_size, limit - start, abi.wrap(~start)})};
  const Address end = find_function_end(abi, room, [&](Address address) {
    const AddressRange range{address, address + max_instruction_size};
    const std::uint8_t* in_place = memory.view(range);
    const Bytes copy = in_place == nullptr ? read_readable(memory, range) : Bytes();
    const ByteView bytes = in_place == nullptr ? copy : ByteView(in_place, range.size());
    // Memory that is yet to be written would pass for code on some targets.
    const bool is_blank = std::ranges::count(bytes, 0) == std::ssize(bytes);
    return is_blank ? std::nullopt : decoder.outline(bytes, address | (pc & abi.mode_mask));
  });
  return {start, std::max(end, std::min(start + abi.instruction_alignment, room.end))};
}

} // namespace jitrig
