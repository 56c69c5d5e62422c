#pragma once

#include "harness/support/error.hpp"
#include "targets/bytes.hpp"

#include <algorithm>
#include <string>
#include <string_view>

namespace jitrig {

/// A table that cannot be interpreted. Whoever catches it adds the place.
class MalformedData : public Error {
public:
  using Error::Error;
};

/// The part of `bytes` that starts at `offset` and has at most `size` bytes.
inline ByteView clipped(ByteView bytes, std::uint64_t offset,
                        std::uint64_t size = ~std::uint64_t{0}) {
  return offset < bytes.size() ? bytes.subspan(offset, std::min(size, bytes.size() - offset))
                               : ByteView{};
}

/// The string at `offset`, up to its terminator or the end of the table.
inline std::string_view string_at(ByteView table, std::uint64_t offset) {
  const ByteView rest = clipped(table, offset);
  const std::string_view text(reinterpret_cast<const char*>(rest.data()), rest.size());
  return text.substr(0, text.find('\0'));
}

/// Reads DWARF's kinds of field in sequence, and throws `MalformedData` at the end of the bytes.
class ByteReader {
public:
  ByteReader(ByteView bytes, ByteOrder order) : bytes_(bytes), order_(order) {}

  std::size_t position() const { return position_; }
  std::size_t remaining() const { return bytes_.size() - position_; }
  bool at_end() const { return position_ == bytes_.size(); }
  ByteView rest() const { return bytes_.subspan(position_); }
  /// What was read after the position `start`.
  ByteView since(std::size_t start) const { return bytes_.subspan(start, position_ - start); }

  ByteView take(std::uint64_t size) {
    if (size > remaining()) {
      throw_truncated(size);
    }
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }

  std::uint8_t byte() { return take(1)[0]; }
  std::uint64_t fixed(std::size_t size) { return load_unsigned(take(size), order_); }
  std::int64_t fixed_signed(std::size_t size) { return sign_extend(fixed(size), size * 8); }

  std::uint64_t uleb() {
    if (!at_end() && bytes_[position_] < 0x80) {
      return bytes_[position_++];
    }
    unsigned bits = 0;
    return leb(bits);
  }

  std::int64_t sleb() {
    unsigned bits = 0;
    const std::uint64_t value = leb(bits);
    return sign_extend(value, bits);
  }

  std::string_view string() {
    const std::string_view text = string_at(bytes_, position_);
    take(text.size() + 1);
    return text;
  }

  struct UnitLength {
    std::uint64_t length = 0;
    std::uint8_t offset_size = 4; ///< 8 in 64-bit DWARF.
  };

  UnitLength unit_length() {
    const std::uint64_t length = fixed(4);
    return length == 0xffffffff ? UnitLength{fixed(8), 8} : UnitLength{length, 4};
  }

private:
  [[noreturn]] void throw_truncated(std::uint64_t size) const {
    throw MalformedData("it ends in the middle of a field, which starts at byte " +
                        std::to_string(position_) + " of " + std::to_string(bytes_.size()) +
                        " and takes " + std::to_string(size));
  }

  /// Padding is legal, so bits past the 64th are dropped.
  std::uint64_t leb(unsigned& bits) {
    for (std::uint64_t value = 0;;) {
      const std::uint8_t next = byte();
      value |= bits < 64 ? std::uint64_t{next & 0x7fU} << bits : 0;
      bits = std::min(bits + 7, 64U);
      if ((next & 0x80U) == 0) {
        return value;
      }
    }
  }

  ByteView bytes_;
  ByteOrder order_;
  std::size_t position_ = 0;
};

} // namespace jitrig
