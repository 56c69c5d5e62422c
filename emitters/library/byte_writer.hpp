#pragma once

#include "targets/abi.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace jitrig::emit {

/// Fills a vector in a target's byte order, with no store that needs alignment. The vector has
/// slack at its end until the writer is destroyed.
class ByteWriter {
public:
  ByteWriter(const Abi& abi, Bytes& bytes, std::size_t expected_size)
      : bytes_(bytes), is_foreign_((abi.byte_order == ByteOrder::big) !=
                                   (std::endian::native == std::endian::big)),
        address_size_(abi.address_size) {
    bytes_.assign(expected_size, 0);
    next_ = bytes_.data();
    end_ = next_ + bytes_.size();
  }
  ByteWriter(const ByteWriter&) = delete;
  ByteWriter& operator=(const ByteWriter&) = delete;
  ~ByteWriter() { bytes_.resize(size()); }

  std::size_t size() const { return static_cast<std::size_t>(next_ - bytes_.data()); }

  [[gnu::always_inline]] void u8(std::uint64_t value) {
    *take(1) = static_cast<std::uint8_t>(value);
  }
  void u16(std::uint64_t value) { store<std::uint16_t>(take(2), value); }
  void u32(std::uint64_t value) { store<std::uint32_t>(take(4), value); }
  void u64(std::uint64_t value) { store<std::uint64_t>(take(8), value); }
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
  void end_length(std::size_t mark) { patch_u32(mark - 4, size() - mark); }
  void patch_u8(std::size_t at, std::uint64_t value) {
    bytes_[at] = static_cast<std::uint8_t>(value);
  }
  void patch_u32(std::size_t at, std::uint64_t value) {
    store<std::uint32_t>(bytes_.data() + at, value);
  }

private:
  template <typename Word> void store(std::uint8_t* place, std::uint64_t value) const {
    const auto word = static_cast<Word>(
        is_foreign_ ? __builtin_bswap64(value) >> (64 - 8 * sizeof(Word)) : value);
    std::memcpy(place, &word, sizeof word);
  }

  void copy(const void* source, std::size_t count) {
    if (count != 0) {
      std::memcpy(take(count), source, count);
    }
  }

  [[gnu::always_inline]] std::uint8_t* take(std::size_t count) {
    if (count > static_cast<std::size_t>(end_ - next_)) [[unlikely]] {
      next_ = grow(bytes_, size(), count);
      end_ = bytes_.data() + bytes_.size();
    }
    std::uint8_t* place = next_;
    next_ += count;
    return place;
  }

  /// Static, so that a writer's address does not escape and its members can stay in registers.
  [[gnu::noinline]] static std::uint8_t* grow(Bytes& bytes, std::size_t used, std::size_t count) {
    bytes.resize(std::max(2 * bytes.size(), used + count));
    return bytes.data() + used;
  }

  Bytes& bytes_;
  std::uint8_t* next_ = nullptr;
  std::uint8_t* end_ = nullptr;
  bool is_foreign_;
  std::uint8_t address_size_;
};

} // namespace jitrig::emit
