#pragma once

// What every engine keeps about the code that it runs.

#include "harness/engine/engine.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

namespace jitrig {

constexpr std::uint64_t page_size = 4096;
constexpr Address page_of(Address address) { return address & ~(page_size - 1); }

/// Addresses, each counted as often as it was added.
class PointSet {
public:
  void add(Address address) { ++counts_[address]; }
  void remove(Address address);
  bool contains(Address address) const { return counts_.contains(address); }
  std::vector<Address> within(AddressRange range) const;

private:
  std::map<Address, unsigned> counts_;
};

/// A page of code as it was when it last ran, to notice when the guest rewrites it.
class CodeSnapshot {
public:
  /// An instruction may run over into the next page.
  static constexpr std::size_t max_size = page_size + max_instruction_size;

  /// The page in place, with the start of the next where that can be read. May be empty.
  static ByteView view_of(Memory& memory, Address page);

  bool is_empty() const { return bytes_.empty(); }
  /// Only the instruction's own bytes count, so that data beside it may change freely.
  bool differs(ByteView live, std::size_t offset, std::size_t size) const {
    const std::size_t end = std::min({offset + size, live.size(), bytes_.size()});
    return offset < end && std::memcmp(&live[offset], &bytes_[offset], end - offset) != 0;
  }
  /// A quicker test that may wrongly say yes.
  bool may_differ(ByteView live, std::size_t offset, std::size_t size) const {
    constexpr std::size_t word = 8;
    return size > word || offset > page_size - word ||
           std::memcmp(&live[offset], &bytes_[offset], word) != 0;
  }
  /// Copies `live`, and returns the span of offsets that changed.
  AddressRange update(ByteView live);

private:
  Bytes bytes_;
};

/// The instruction at `pc`, which carries the mode bit. Nothing where it cannot be read or decoded.
std::optional<Instruction> decode_at(Decoder& decoder, const Abi& abi, Memory& memory, Address pc);
/// As many of the bytes of an instruction at `address` as can be read.
ByteView code_at(Memory& memory, Address address);

[[noreturn]] void throw_instruction_limit(std::uint64_t limit, Address pc);

} // namespace jitrig
