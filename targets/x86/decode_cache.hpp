// Compiled code repeats a few thousand instructions over and over, and Capstone is slow.
#pragma once

#include "targets/decoder.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <endian.h>

namespace jitrig::x86 {

/// Remembers instructions by their bytes. No instruction's bytes begin another's, so a guess at the
/// size is safe: a wrong one finds nothing.
class DecodeCache {
public:
  const Instruction* find(ByteView code) const {
    if (entries_.empty()) {
      return nullptr;
    }
    const Key bytes = padded(code);
    for (const std::size_t known : {2U, 3U, 4U}) {
      const std::size_t size =
          known == 2 ? short_sizes_[bytes.first & 0xffffU] : sizes_[hint(bytes, known)];
      if (size != 0 && size <= code.size()) {
        const Key key = prefix(bytes, size);
        if (const Entry& entry = entries_[index_of(key)];
            entry.key == key && entry.instruction.size == size) {
          return &entry.instruction;
        }
      }
    }
    return nullptr;
  }

  /// It must mean the same at any address.
  void add(ByteView code, const Instruction& instruction) {
    // Most decoders see one function, and are not worth the memory.
    ++added_;
    if (added_ < worth_caching) {
      return;
    }
    // Nor is a short process worth all of it. What is lost in growing is decoded again.
    if (added_ == worth_caching || added_ == worth_growing) {
      entry_bits_ = added_ == worth_caching ? 11 : 15;
      short_sizes_.resize(1U << 16U);
      sizes_.assign(std::size_t{1} << hint_bits(), 0);
      entries_.assign(std::size_t{1} << entry_bits_, {});
    }
    const Key bytes = padded(code);
    if (instruction.size <= 2) {
      short_sizes_[bytes.first & 0xffffU] = instruction.size;
    } else {
      sizes_[hint(bytes, 3)] = sizes_[hint(bytes, instruction.size == 3 ? 3 : 4)] =
          instruction.size;
    }
    const Key key = prefix(bytes, instruction.size);
    entries_[index_of(key)] = {key, instruction};
  }

private:
  static constexpr std::size_t worth_caching = 2000;
  static constexpr std::size_t worth_growing = 8000;
  static constexpr std::uint64_t scatter = 0x9e3779b97f4a7c15;

  /// Bytes, with the first in the lowest bits.
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  struct Entry {
    Key key{};
    Instruction instruction{};
  };

  static std::uint64_t word_at(const std::uint8_t* bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return le64toh(word);
  }
  static Key padded(ByteView code) {
    std::array<std::uint8_t, sizeof(Key)> copy{};
    if (code.size() < copy.size()) {
      std::ranges::copy(code, copy.begin());
      code = copy;
    }
    return {word_at(code.data()), word_at(code.data() + 8)};
  }
  static Key prefix(const Key& bytes, std::size_t size) {
    const auto bits = static_cast<unsigned>(8 * size);
    return {bytes.first & low_bits(bits), bytes.second & low_bits(std::max(bits, 64U) - 64)};
  }
  unsigned hint_bits() const { return entry_bits_ + 2; }
  std::size_t hint(const Key& bytes, std::size_t size) const {
    return (prefix(bytes, size).first + (size << 32U)) * scatter >> (64 - hint_bits());
  }
  std::size_t index_of(const Key& key) const {
    return (key.first + key.second * scatter) * scatter >> (64 - entry_bits_);
  }

  std::size_t added_ = 0;
  unsigned entry_bits_ = 0;
  std::vector<std::uint8_t> short_sizes_; ///< By the first two bytes.
  std::vector<std::uint8_t> sizes_;
  std::vector<Entry> entries_;
};

} // namespace jitrig::x86
