#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace jitrig {

using Address = std::uint64_t;
using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;

enum class ByteOrder : std::uint8_t { little, big };

/// Works a byte at a time, so the host's order and alignment never matter. At most 8 bytes.
inline std::uint64_t load_unsigned(ByteView bytes, ByteOrder order) {
  const bool swaps = (order == ByteOrder::big) != (std::endian::native == std::endian::big);
  if (bytes.size() == 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    return swaps ? __builtin_bswap64(word) : word;
  }
  if (bytes.size() == 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.data(), 4);
    return swaps ? __builtin_bswap32(word) : word;
  }
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value = (value << 8U) | bytes[order == ByteOrder::big ? i : bytes.size() - 1 - i];
  }
  return value;
}

constexpr void store_unsigned(std::span<std::uint8_t> bytes, std::uint64_t value, ByteOrder order) {
  for (std::size_t i = 0; i < bytes.size(); ++i, value >>= 8U) {
    bytes[order == ByteOrder::little ? i : bytes.size() - 1 - i] = static_cast<std::uint8_t>(value);
  }
}

inline void append_unsigned(Bytes& bytes, std::uint64_t value, std::size_t size, ByteOrder order) {
  bytes.resize(bytes.size() + size);
  store_unsigned(std::span(bytes).last(size), value, order);
}

constexpr std::uint64_t low_bits(unsigned count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

/// The `count` bits of `value` that start at bit `first`.
constexpr std::uint64_t bit_field(std::uint64_t value, unsigned first, unsigned count) {
  return (value >> first) & low_bits(count);
}

constexpr std::int64_t sign_extend(std::uint64_t value, unsigned bits) {
  const std::uint64_t sign = std::uint64_t{1} << (bits - 1);
  return static_cast<std::int64_t>(((value & low_bits(bits)) ^ sign) - sign);
}

constexpr bool fits_signed(std::int64_t value, unsigned bits) {
  return sign_extend(static_cast<std::uint64_t>(value), bits) == value;
}

constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

struct AddressRange {
  Address begin = 0;
  Address end = 0;

  constexpr std::uint64_t size() const { return end - begin; }
  constexpr bool contains(Address address) const { return begin <= address && address < end; }
  constexpr bool overlaps(AddressRange other) const {
    return begin < other.end && other.begin < end;
  }
  friend constexpr bool operator==(AddressRange, AddressRange) = default;
};

} // namespace jitrig
