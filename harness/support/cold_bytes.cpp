#include "harness/support/cold_bytes.hpp"

#include <zstd.h>

#include <new>

namespace jitrig {
namespace {

/// A read may have to decompress this much.
constexpr std::size_t cold_block_size = 65'536;

/// With enough room and whole data, only memory can be lacking.
std::size_t zstd_size(std::size_t result) {
  if (ZSTD_isError(result) != 0) {
    throw std::bad_alloc();
  }
  return result;
}

} // namespace

Bytes compressed(ByteView bytes) {
  Bytes room(ZSTD_compressBound(bytes.size()));
  return {room.data(), room.data() + zstd_size(ZSTD_compress(room.data(), room.size(), bytes.data(),
                                                             bytes.size(), 1))};
}

Bytes take_decompressed(ByteView& frames) {
  const std::size_t size = zstd_size(ZSTD_findFrameCompressedSize(frames.data(), frames.size()));
  Bytes bytes(ZSTD_getFrameContentSize(frames.data(), size));
  zstd_size(ZSTD_decompress(bytes.data(), bytes.size(), frames.data(), size));
  frames = frames.subspan(size);
  return bytes;
}

struct ColdBytes::Block {
  Bytes bytes{};
  bool is_compressed = false;
};

ColdBytes::ColdBytes(ByteView bytes) : size_(static_cast<std::uint32_t>(bytes.size())) {
  thread_local std::weak_ptr<Block> open;
  block_ = open.lock();
  if (!block_ || block_->is_compressed) {
    open = block_ = std::make_shared<Block>();
  }
  offset_ = static_cast<std::uint32_t>(block_->bytes.size());
  block_->bytes.insert(block_->bytes.end(), bytes.begin(), bytes.end());
  if (block_->bytes.size() >= cold_block_size) {
    *block_ = {compressed(block_->bytes), true};
  }
}

Bytes ColdBytes::thaw() const {
  const ByteView bytes = view();
  return {bytes.begin(), bytes.end()};
}

std::string ColdBytes::thaw_text() const {
  const ByteView bytes = view();
  return {bytes.begin(), bytes.end()};
}

ByteView ColdBytes::view() const {
  if (empty()) {
    return {};
  }
  // They are mostly read in the order of making.
  struct Thawed {
    std::shared_ptr<Block> block{};
    Bytes bytes{};
  };
  thread_local Thawed latest;
  if (block_->is_compressed && latest.block != block_) {
    ByteView frame = block_->bytes;
    latest = {block_, take_decompressed(frame)};
  }
  return ByteView(block_->is_compressed ? latest.bytes : block_->bytes).subspan(offset_, size_);
}

} // namespace jitrig
