#pragma once

// The framing of GDB's remote protocol, for both of our ends.

#include <optional>
#include <string>
#include <string_view>

namespace jitrig {

constexpr std::size_t max_packet_size = 0x20000;

/// "$payload#checksum", with the characters that the framing reserves escaped.
std::string frame_packet(std::string_view payload);

/// Cuts a byte stream into packets. Acknowledgements and stray bytes are dropped.
class PacketReader {
public:
  struct Item {
    enum class Kind : unsigned char {
      packet,
      corrupt,   ///< A wrong checksum, a broken escape, or more than `max_packet_size` bytes.
      interrupt, ///< Ctrl-C between packets.
      resend,
    };

    Kind kind = Kind::packet;
    std::string payload{}; ///< With escapes and repeats expanded.
  };

  void feed(std::string_view bytes);
  /// Nothing until more is fed.
  std::optional<Item> next();

private:
  std::optional<Item> take_packet();

  std::string buffer_;
  std::size_t position_ = 0;
};

} // namespace jitrig
