#include "harness/engine/watch.hpp"

#include <fmt/core.h>

namespace jitrig {

void PointSet::remove(Address address) {
  if (const auto found = counts_.find(address); found != counts_.end() && --found->second == 0) {
    counts_.erase(found);
  }
}

std::vector<Address> PointSet::within(AddressRange range) const {
  std::vector<Address> points;
  for (auto at = counts_.lower_bound(range.begin); at != counts_.end() && at->first < range.end;
       ++at) {
    points.push_back(at->first);
  }
  return points;
}

ByteView CodeSnapshot::view_of(Memory& memory, Address page) {
  for (const std::size_t size : {max_size, std::size_t{page_size}}) {
    if (const std::uint8_t* bytes = memory.view({page, page + size})) {
      return {bytes, size};
    }
  }
  return {};
}

AddressRange CodeSnapshot::update(ByteView live) {
  AddressRange changed{0, std::min(live.size(), bytes_.size())};
  while (changed.size() != 0 && live[changed.begin] == bytes_[changed.begin]) {
    ++changed.begin;
  }
  while (changed.size() != 0 && live[changed.end - 1] == bytes_[changed.end - 1]) {
    --changed.end;
  }
  bytes_.assign(live.begin(), live.end());
  return changed;
}

ByteView code_at(Memory& memory, Address address) {
  const std::size_t in_page = page_of(address) + page_size - address;
  for (const std::size_t size : {max_instruction_size, std::min(in_page, max_instruction_size)}) {
    if (const std::uint8_t* bytes = memory.view({address, address + size})) {
      return {bytes, size};
    }
  }
  return {};
}

std::optional<Instruction> decode_at(Decoder& decoder, const Abi& abi, Memory& memory, Address pc) {
  const ByteView code = code_at(memory, abi.without_mode(pc));
  return code.empty() ? std::nullopt : decoder.decode(code, pc);
}

void throw_instruction_limit(std::uint64_t limit, Address pc) {
  throw InstructionLimit(
      fmt::format("the guest ran past the limit of {} instructions, at {:#x}", limit, pc));
}

} // namespace jitrig
