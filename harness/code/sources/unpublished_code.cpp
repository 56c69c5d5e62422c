#include "harness/code/sources/unpublished_code.hpp"

#include "harness/code/function_end.hpp"
#include "harness/code/made_object.hpp"

#include <fmt/core.h>

namespace jitrig {

void add_unpublished_function(const Abi& abi, CodeMap& code, Decoder& decoder, Address pc,
                              std::size_t number, Memory& memory) {
  constexpr std::uint64_t max_size = 1U << 16U;
  const Address start = abi.without_mode(pc);
  const AddressRange room{
      start, start + std::min({max_size, code.next_claim(start) - start, abi.wrap(~start)})};
  const Address end = find_function_end(abi, room, [&](Address address) {
    const Bytes bytes = read_readable(memory, {address, address + max_instruction_size});
    // Memory that is yet to be written would pass for code on some targets.
    const bool is_blank = std::ranges::count(bytes, 0) == std::ssize(bytes);
    return is_blank ? std::nullopt : decoder.decode(bytes, address | (pc & abi.mode_mask));
  });
  const std::uint64_t size = std::max<std::uint64_t>(
      end - start, std::min<std::uint64_t>(abi.instruction_alignment, room.size()));
  code.add(std::make_shared<CodeUnit>(
      make_object(abi, {.name = fmt::format("generated_{}", number), .address = pc, .size = size}),
      "unpublished code", Origin::unpublished));
}

} // namespace jitrig
