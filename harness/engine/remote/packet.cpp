#include "harness/engine/remote/packet.hpp"

#include "harness/support/text.hpp"

#include <numeric>

namespace jitrig {
namespace {

constexpr char escape_mark = '}';
constexpr char escape_flip = 0x20;
constexpr char repeat_mark = '*';
constexpr int repeat_bias = 29;

std::uint8_t checksum_of(std::string_view body) {
  return static_cast<std::uint8_t>(std::accumulate(body.begin(), body.end(), 0U));
}

std::optional<std::string> expand_payload(std::string_view body) {
  if (body.find(escape_mark) == body.npos && body.find(repeat_mark) == body.npos) {
    return std::string(body);
  }
  std::string payload;
  for (std::size_t i = 0; i < body.size() && payload.size() <= max_packet_size; ++i) {
    const char mark = body[i];
    if (mark != escape_mark && mark != repeat_mark) {
      payload += mark;
    } else if (++i == body.size()) {
      return std::nullopt;
    } else if (mark == escape_mark) {
      payload += static_cast<char>(body[i] ^ escape_flip);
    } else if (payload.empty() || body[i] < repeat_bias) {
      return std::nullopt;
    } else {
      payload.append(static_cast<std::size_t>(body[i] - repeat_bias), payload.back());
    }
  }
  return payload;
}

} // namespace

std::string frame_packet(std::string_view payload) {
  std::string packet = "$";
  packet.reserve(payload.size() + 4);
  for (const char c : payload) {
    const bool reserved = c == '$' || c == '#' || c == escape_mark || c == repeat_mark;
    if (reserved) {
      packet += escape_mark;
    }
    packet += reserved ? static_cast<char>(c ^ escape_flip) : c;
  }
  const std::uint8_t sum = checksum_of(std::string_view(packet).substr(1));
  return packet + '#' + to_hex({&sum, 1});
}

void PacketReader::feed(std::string_view bytes) {
  buffer_.erase(0, position_);
  position_ = 0;
  buffer_ += bytes;
}

std::optional<PacketReader::Item> PacketReader::next() {
  while (position_ < buffer_.size()) {
    const char first = buffer_[position_];
    if (first == '$') {
      return take_packet();
    }
    ++position_;
    if (first == '\x03' || first == '-') {
      return Item{first == '-' ? Item::Kind::resend : Item::Kind::interrupt};
    }
  }
  return std::nullopt;
}

std::optional<PacketReader::Item> PacketReader::take_packet() {
  const std::string_view rest = std::string_view(buffer_).substr(position_ + 1);
  const std::size_t end = rest.find('#');
  if (end == rest.npos && rest.size() > 2 * max_packet_size) {
    position_ = buffer_.size();
    return Item{Item::Kind::corrupt};
  }
  if (end == rest.npos || rest.size() < end + 3) {
    return std::nullopt;
  }
  position_ += end + 4;
  const std::string_view body = rest.substr(0, end);
  std::optional<std::string> payload = expand_payload(body);
  if (!payload || payload->size() > max_packet_size ||
      parse_unsigned(rest.substr(end + 1, 2), 16) != checksum_of(body)) {
    return Item{Item::Kind::corrupt};
  }
  return Item{Item::Kind::packet, std::move(*payload)};
}

} // namespace jitrig
