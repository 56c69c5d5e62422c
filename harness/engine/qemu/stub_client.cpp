#include "harness/engine/qemu/stub_client.hpp"

#include "harness/engine/remote/socket.hpp"
#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <utility>

namespace jitrig {
namespace {

constexpr std::size_t stub_read_size = 256;
/// The kernel queues a write of this size whole, so that none of QEMU's reads comes up short.
constexpr std::size_t max_batch_bytes = 8192;
constexpr std::size_t max_batch_requests = 128;
constexpr std::size_t max_transfer_size = 1U << 24U;
/// For a request or a step. The caller does the waiting for a guest that runs or blocks.
constexpr int max_reply_seconds = 60;

} // namespace

StubClient::StubClient(FileDescriptor socket, std::function<void()> fail)
    : socket_(std::move(socket)), fail_(std::move(fail)) {
  limit_waiting(socket_, max_reply_seconds);
}

void StubClient::append(std::string_view request) {
  const std::string packet = frame_packet(request);
  for (std::string_view rest = packet; !rest.empty();) {
    if (block_fill_ == stub_read_size) {
      end_block();
    }
    const std::string_view part = rest.substr(0, stub_read_size - block_fill_);
    outgoing_ += part;
    block_fill_ += part.size();
    rest.remove_prefix(part.size());
  }
  ++acknowledgements_due_;
}

void StubClient::end_block() {
  if (block_fill_ != 0) {
    outgoing_.append(stub_read_size - std::exchange(block_fill_, 0), ' ');
    outgoing_.append(std::exchange(acknowledgements_due_, 0), '+');
  }
}

void StubClient::send_appended() {
  end_block();
  send_all(socket_, outgoing_); // A failure shows when the reply is awaited.
  outgoing_.clear();
  for (; replies_to_drop_ != 0; --replies_to_drop_) {
    receive();
  }
}

void StubClient::post(std::string_view request) {
  append(request);
  ++replies_to_drop_;
  if (outgoing_.size() > max_batch_bytes) {
    send_appended();
  }
}

std::string StubClient::ask(std::string_view request) {
  append(request);
  send_appended();
  return receive();
}

std::vector<std::string> StubClient::ask_all(std::span<const std::string> requests) {
  std::vector<std::string> replies;
  while (replies.size() < requests.size()) {
    const std::size_t end = std::min(requests.size(), replies.size() + max_batch_requests);
    for (std::size_t i = replies.size(); i < end; ++i) {
      append(requests[i]);
    }
    send_appended();
    while (replies.size() < end) {
      replies.push_back(receive());
    }
  }
  return replies;
}

std::optional<std::string> StubClient::transfer(std::string_view object, std::string_view annex) {
  for (std::string whole; whole.size() < max_transfer_size;) {
    const std::string part =
        ask(fmt::format("qXfer:{}:read:{}:{:x},7f0", object, annex, whole.size()));
    if (part == "m" || !(part.starts_with('m') || part.starts_with('l'))) {
      break;
    }
    whole.append(part, 1);
    if (part.starts_with('l')) {
      return whole;
    }
  }
  return std::nullopt;
}

void StubClient::resume(std::string_view request, std::span<const std::string> afterwards) {
  // Any byte that newer QEMUs read after the request cancels its stop reply, so pad before it.
  const std::size_t size = frame_packet(request).size() % stub_read_size;
  if (block_fill_ + size > stub_read_size) {
    end_block();
  }
  const std::size_t padding = stub_read_size - block_fill_ - size;
  outgoing_.append(padding, ' ');
  block_fill_ += padding;
  append(request);
  end_block();
  for (const std::string& later : afterwards) {
    append(later);
  }
  send_appended();
}

std::optional<std::string> StubClient::try_receive(const std::function<void()>& before_waiting) {
  for (;;) {
    if (std::optional<PacketReader::Item> item = reader_.next()) {
      if (item->kind != PacketReader::Item::Kind::packet) {
        throw Error("QEMU's stub sent or received a corrupt packet");
      }
      return std::move(item->payload);
    }
    if (before_waiting) {
      before_waiting();
    }
    const std::string_view bytes = receive_some(socket_, buffer_);
    if (bytes.empty() && errno == EAGAIN) {
      throw Error(fmt::format("QEMU did not answer within {} seconds", max_reply_seconds));
    }
    if (bytes.empty()) {
      return std::nullopt;
    }
    reader_.feed(bytes);
  }
}

std::string StubClient::receive() {
  std::optional<std::string> reply = try_receive();
  if (!reply) {
    fail_();
  }
  return std::move(reply).value();
}

} // namespace jitrig
