#include "harness/engine/remote/socket.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>

namespace jitrig {
namespace {

/// `attach` is `bind` or `connect`.
FileDescriptor open_socket(const std::filesystem::path& path,
                           int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.string().copy(address.sun_path, sizeof address.sun_path - 1);
  FileDescriptor end(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!end.is_open() ||
      attach(end.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_system_error(fmt::format("cannot open the socket {}", path.string()));
  }
  return end;
}

} // namespace

std::filesystem::path socket_path_in(const TemporaryDirectory& directory) {
  std::filesystem::path path = directory.path() / "gdb";
  // QEMU keeps one byte more to spare than the kernel does.
  if (path.string().size() + 2 > sizeof sockaddr_un{}.sun_path) {
    throw Error(fmt::format("{} is too long for a Unix socket; set TMPDIR to a shorter directory",
                            path.string()));
  }
  return path;
}

FileDescriptor listen_on(const std::filesystem::path& path) {
  FileDescriptor listener = open_socket(path, bind);
  if (listen(listener.get(), 4) != 0) {
    throw_system_error(fmt::format("cannot listen on {}", path.string()));
  }
  return listener;
}

FileDescriptor connect_to(const std::filesystem::path& path) { return open_socket(path, connect); }

bool send_all(const FileDescriptor& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(count > 0 ? static_cast<std::size_t>(count) : 0);
  }
  return true;
}

void limit_waiting(const FileDescriptor& socket, int seconds) {
  const timeval limit{.tv_sec = seconds, .tv_usec = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

std::string_view receive_some(const FileDescriptor& socket, std::span<char> buffer) {
  for (;;) {
    errno = 0;
    const ssize_t count = recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count >= 0 || errno != EINTR) {
      return {buffer.data(), count > 0 ? static_cast<std::size_t>(count) : 0};
    }
  }
}

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_.is_open()) {
    throw_system_error("cannot create an event descriptor");
  }
}

void Doorbell::ring() const { eventfd_write(event_.get(), 1); }

void Doorbell::clear() const {
  eventfd_t ignored = 0;
  eventfd_read(event_.get(), &ignored);
}

Doorbell::Wake Doorbell::wait(const FileDescriptor& input, std::optional<int> milliseconds) const {
  std::array<pollfd, 2> sources{{{event_.get(), POLLIN, 0}, {input.get(), POLLIN, 0}}};
  while (poll(sources.data(), sources.size(), milliseconds.value_or(-1)) < 0) {
    if (errno != EINTR) {
      throw_system_error("cannot wait for input");
    }
  }
  if (sources[0].revents != 0) {
    return Wake::rung;
  }
  return sources[1].revents != 0 ? Wake::input : Wake::timed_out;
}

} // namespace jitrig
