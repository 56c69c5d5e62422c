#pragma once

#include "harness/engine/remote/packet.hpp"
#include "harness/support/files.hpp"

#include <array>
#include <functional>

namespace jitrig {

/// Our end of the connection to QEMU's stub. It sends many requests in one write.
///
/// The stub has no no-ack mode. It takes requests in reads of 256 bytes, and after each reply takes
/// the acknowledgement straight from the socket. So requests are padded into blocks of that size,
/// each followed by the acknowledgements for the requests that end in it. A request that resumes
/// the guest ends its block, and the blocks after it wait in the socket until the guest stops.
class StubClient {
public:
  /// `fail` throws; it is called when QEMU closes the connection with a reply owed.
  StubClient(FileDescriptor socket, std::function<void()> fail);

  /// Goes out with the next request, and its reply is dropped.
  void post(std::string_view request);
  /// Waits until all that was posted has been answered.
  void flush() { send_appended(); }
  std::string ask(std::string_view request);
  std::vector<std::string> ask_all(std::span<const std::string> requests);
  /// All of a `qXfer` object. Nothing when QEMU has none.
  std::optional<std::string> transfer(std::string_view object, std::string_view annex);

  /// Sends `request`, which resumes the guest, and then requests for when it has stopped. The
  /// caller collects the stop reply and theirs.
  void resume(std::string_view request, std::span<const std::string> afterwards);
  /// Nothing when QEMU has closed the connection. Calls `before_waiting` before it would block.
  std::optional<std::string> try_receive(const std::function<void()>& before_waiting = {});
  std::string receive();
  const FileDescriptor& socket() const { return socket_; }

private:
  void append(std::string_view request);
  void end_block();
  void send_appended();

  FileDescriptor socket_;
  std::function<void()> fail_;
  PacketReader reader_;
  std::array<char, 8192> buffer_{};
  std::string outgoing_;
  std::size_t block_fill_ = 0;
  std::size_t acknowledgements_due_ = 0;
  std::size_t replies_to_drop_ = 0;
};

} // namespace jitrig
