#pragma once

#include "harness/support/files.hpp"

#include <optional>

namespace jitrig {

/// Throws `Error` when the directory's name is too long for a Unix socket in it.
std::filesystem::path socket_path_in(const TemporaryDirectory& directory);
FileDescriptor listen_on(const std::filesystem::path& path);
FileDescriptor connect_to(const std::filesystem::path& path);

/// False when the peer has gone. Raises no SIGPIPE.
bool send_all(const FileDescriptor& socket, std::string_view bytes);
/// From now on, `receive_some` waits no longer than this.
void limit_waiting(const FileDescriptor& socket, int seconds);
/// Waits for some bytes, and returns them within `buffer`. Empty when the peer has gone, and also,
/// with `errno` set to `EAGAIN`, at the limit on waiting.
std::string_view receive_some(const FileDescriptor& socket, std::span<char> buffer);

/// A flag that one thread raises to end another's wait for input.
class Doorbell {
public:
  enum class Wake : std::uint8_t { input, rung, timed_out };

  Doorbell();

  void ring() const;
  void clear() const;
  /// The bell, which stays rung until it is cleared, wins over input.
  Wake wait(const FileDescriptor& input, std::optional<int> milliseconds = {}) const;

private:
  FileDescriptor event_;
};

} // namespace jitrig
