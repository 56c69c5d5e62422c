// Compiled code repeats a few thousand instructions over and over, and Capstone is slow.
#pragma once

#include "targets/decoder.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace jitrig::x86 {

/// Remembers instructions by their bytes. No instruction's bytes begin another's, so a guess at the
/// size is safe: a wrong one finds nothing.
class DecodeCache {
public:
  const Instruction* find(ByteView code) const {
    const std::size_t size =
        entries_.empty() ? 0 : sizes_[index_of(clip(code, hinting_bytes), size_count)];
    if (size == 0 || size > code.size()) {
      return nullptr;
    }
    const Entry& entry = entries_[index_of(code.first(size), entry_count)];
    const bool is_it = entry.instruction.size == size &&
                       std::ranges::equal(code.first(size), std::span(entry.bytes).first(size));
    return is_it ? &entry.instruction : nullptr;
  }

  /// It must mean the same at any address.
  void add(ByteView code, const Instruction& instruction) {
    // Most decoders see one function, and are not worth the memory.
    if (++added_ < worth_caching) {
      return;
    }
    sizes_.resize(size_count);
    entries_.resize(entry_count);
    sizes_[index_of(clip(code, hinting_bytes), size_count)] = instruction.size;
    Entry& entry = entries_[index_of(code.first(instruction.size), entry_count)];
    std::ranges::copy(code.first(instruction.size), entry.bytes.begin());
    entry.instruction = instruction;
  }

private:
  static constexpr std::size_t hinting_bytes = 3;
  static constexpr std::size_t worth_caching = 2000;
  static constexpr std::size_t size_count = 1U << 18U;
  static constexpr std::size_t entry_count = 1U << 15U;

  struct Entry {
    std::array<std::uint8_t, max_instruction_size> bytes{};
    Instruction instruction{};
  };

  static ByteView clip(ByteView code, std::size_t size) {
    return code.first(std::min(code.size(), size));
  }
  static std::size_t index_of(ByteView bytes, std::size_t count) {
    return std::hash<std::string_view>{}(
               {reinterpret_cast<const char*>(bytes.data()), bytes.size()}) %
           count;
  }

  std::size_t added_ = 0;
  std::vector<std::uint8_t> sizes_;
  std::vector<Entry> entries_;
};

} // namespace jitrig::x86
