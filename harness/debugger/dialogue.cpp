#include "harness/debugger/dialogue.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace jitrig {

// A socket rather than pipes, because writing to it after the child's death raises no SIGPIPE.
Dialogue::Dialogue(ProcessOptions options)
    : name_(std::filesystem::path(options.arguments.at(0)).filename().string()) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_system_error("cannot create a socket for " + name_);
  }
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor theirs(ends[1]);
  options.input = options.output = options.errors = theirs.get();
  process_.emplace(options);
}

void Dialogue::send(std::string_view text) {
  while (!text.empty()) {
    const ssize_t sent = ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      text.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EINTR) {
      for (;;) {
        receive(); // Reads its last words, and then throws.
      }
    }
  }
}

std::string Dialogue::receive() {
  std::size_t searched = 0;
  std::size_t end = 0;
  while ((end = received_.find('\n', searched)) == std::string::npos) {
    searched = received_.size();
    if (searched > max_line_size) {
      throw Error(fmt::format("{} wrote a line of over {} bytes", name_, max_line_size));
    }
    std::array<char, 16384> buffer;
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) {
      received_.append(buffer.data(), static_cast<std::size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      report_death();
    }
  }
  last_line_ = received_.substr(0, end);
  received_.erase(0, end + 1);
  return last_line_;
}

void Dialogue::report_death() {
  // One that is already exiting keeps its own status. One that only closed its streams must go.
  process_->send_signal(SIGKILL);
  const std::string last_words = printable(trim(last_line_).substr(0, 200));
  throw Error(fmt::format("the debugger {} {}{}", name_, process_->wait().describe(),
                          last_words.empty() ? "" : "; its last line was: " + last_words));
}

SocketAlias::SocketAlias(const std::filesystem::path& socket,
                         const std::filesystem::path& directory)
    : link_(directory / name) {
  std::error_code problem;
  std::filesystem::create_symlink(socket, link_, problem);
  if (problem) {
    throw Error(fmt::format("cannot create {}: {}", link_.string(), problem.message()));
  }
}

SocketAlias::~SocketAlias() {
  std::error_code ignored;
  std::filesystem::remove(link_, ignored);
}

} // namespace jitrig
