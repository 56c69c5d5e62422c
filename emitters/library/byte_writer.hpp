#pragma once

#include "targets/abi.hpp"

#include <algorithm>
#include <cstring>

namespace jitrig::emit {

/// Fills a vector in a target's byte order, with no store that needs alignment. The vector has
/// slack at its end until the writer is destroyed.
class ByteWriter {
public:
  ByteWriter(const Abi& abi, Bytes& bytes, std::size_t expected_size)
      : bytes_(bytes), order_(abi.byte_order), address_size_(abi.address_size) {
    bytes_.assign(expected_size, 0);
    next_ = bytes_.data();
    end_ = next_ + bytes_.size();
  }
  ByteWriter(const ByteWriter&) = delete;
  ByteWriter& operator=(const ByteWriter&) = delete;
  ~ByteWriter() { bytes_.resize(size()); }

  std::size_t size() const { return static_cast<std::size_t>(next_ - bytes_.data()); }

  void u8(std::uint64_t value) { *take(1) = static_cast<std::uint8_t>(value); }
  void u16(std::uint64_t value) { store<2>(take(2), value); }
  void u32(std::uint64_t value) { store<4>(take(4), value); }
  void u64(std::uint64_t value) { store<8>(take(8), value); }
  void address(std::uint64_t value) { address_size_ == 8 ? u64(value) : u32(value); }

  void uleb(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) {
      u8(value | 0x80U);
    }
    u8(value);
  }
  void sleb(std::int64_t value) {
    for (; value < -0x40 || value >= 0x40; value >>= 7) {
      u8(static_cast<std::uint64_t>(value) | 0x80U);
    }
    u8(static_cast<std::uint64_t>(value) & 0x7fU);
  }

  void bytes(ByteView view) { copy(view.data(), view.size()); }
  void c_string(std::string_view text) {
    copy(text.data(), text.size());
    u8(0);
  }
  void zeros(std::size_t count) { take(count); }
  void align(std::size_t alignment) { zeros(align_up(size(), alignment) - size()); }

  /// Leaves room for the 32-bit length of what follows, and returns a mark for `end_length`.
  std::size_t begin_length() {
    zeros(4);
    return size();
  }
  void end_length(std::size_t mark) { store<4>(bytes_.data() + mark - 4, size() - mark); }

private:
  template <std::size_t Size> void store(std::uint8_t* place, std::uint64_t value) const {
    // Loops of a fixed length and direction, which compilers turn into one store where that is
    // safe.
    if (order_ == ByteOrder::little) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Size; ++i) {
        place[i] = static_cast<std::uint8_t>(value >> (8 * i));
      }
    } else {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < Size; ++i) {
        place[i] = static_cast<std::uint8_t>(value >> (8 * (Size - 1 - i)));
      }
    }
  }

  void copy(const void* source, std::size_t count) {
    if (count != 0) {
      std::memcpy(take(count), source, count);
    }
  }

  std::uint8_t* take(std::size_t count) {
    if (count > static_cast<std::size_t>(end_ - next_)) [[unlikely]] {
      grow(count);
    }
    std::uint8_t* place = next_;
    next_ += count;
    return place;
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t used = size();
    bytes_.resize(std::max(2 * bytes_.size(), used + count));
    next_ = bytes_.data() + used;
    end_ = bytes_.data() + bytes_.size();
  }

  Bytes& bytes_;
  std::uint8_t* next_ = nullptr;
  std::uint8_t* end_ = nullptr;
  ByteOrder order_;
  std::uint8_t address_size_;
};

} // namespace jitrig::emit
