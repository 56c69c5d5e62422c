#pragma once

#include "targets/bytes.hpp"

#include <memory>
#include <string>

namespace jitrig {

/// With Zstandard.
Bytes compressed(ByteView bytes);
/// Takes what one call of `compressed` made from the front of `frames`.
Bytes take_decompressed(ByteView& frames);

/// Bytes that will not be read for long. Those that a thread puts away in turn are compressed
/// together, since a JIT's objects and frames are much alike. Copies are cheap. Threads that share
/// any need a lock.
class ColdBytes {
public:
  ColdBytes() = default;
  explicit ColdBytes(ByteView bytes);
  explicit ColdBytes(std::string_view text)
      : ColdBytes(ByteView(reinterpret_cast<const std::uint8_t*>(text.data()), text.size())) {}

  bool empty() const { return size_ == 0; }
  Bytes thaw() const;
  std::string thaw_text() const;

private:
  struct Block;

  /// Good until the thread next makes or reads any.
  ByteView view() const;

  std::shared_ptr<Block> block_;
  std::uint32_t offset_ = 0;
  std::uint32_t size_ = 0;
};

} // namespace jitrig
