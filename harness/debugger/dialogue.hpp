#pragma once

#include "harness/support/process.hpp"

#include <csignal>
#include <string>

namespace jitrig {

/// A child process that is spoken to in lines, on its standard streams. Both calls throw `Error`
/// once it has died, saying how.
class Dialogue {
public:
  static constexpr std::size_t max_line_size = 64 * 1024 * 1024;

  explicit Dialogue(ProcessOptions options);

  void send(std::string_view text);
  /// Waits for a line, and returns it without its end.
  std::string receive();

private:
  [[noreturn]] void report_death();

  std::string name_;
  FileDescriptor socket_;
  std::optional<Process> process_;
  std::string received_;
  std::string last_line_;
};

/// A plain name for a socket, in the debugger's directory, for as long as this lives. Debuggers
/// read a path with a colon in it as a host and a port, and one with a space as two words.
class SocketAlias {
public:
  static constexpr std::string_view name = "guest.socket";

  SocketAlias(const std::filesystem::path& socket, const std::filesystem::path& directory);
  SocketAlias(const SocketAlias&) = delete;
  SocketAlias& operator=(const SocketAlias&) = delete;
  ~SocketAlias();

private:
  std::filesystem::path link_;
};

/// Ctrl-C belongs to the debugger while this lives. A handler, unlike ignoring, is not inherited.
class TerminalHandover {
public:
  TerminalHandover() {
    struct sigaction quiet{};
    quiet.sa_handler = [](int) {};
    quiet.sa_flags = SA_RESTART;
    sigaction(SIGINT, &quiet, &previous_);
  }
  TerminalHandover(const TerminalHandover&) = delete;
  TerminalHandover& operator=(const TerminalHandover&) = delete;
  ~TerminalHandover() { sigaction(SIGINT, &previous_, nullptr); }

private:
  struct sigaction previous_{};
};

} // namespace jitrig
