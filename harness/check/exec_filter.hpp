#pragma once

// --emulate: the command runs natively, and the kernel asks us about each `execve` before it acts.

#include "harness/relay/correspondent.hpp"
#include "harness/relay/launch.hpp"

struct seccomp_notif;

namespace jitrig {

/// Whether the glob chooses an executable that is known by these names.
bool matches_executable(const std::string& glob, std::span<const std::string> names);

class ExecFilter {
public:
  /// Applies to this process and to all that it starts from now on. Throws `Error`, with the
  /// alternative, where the system forbids it.
  ExecFilter(std::vector<std::string> globs, Channel& channel);

  /// Readable when a process waits for `serve`.
  int descriptor() const { return listener_; }
  void serve();

private:
  /// Returns whether the call has become that of a QEMU.
  bool redirect(const seccomp_notif& call);
  bool is_wanted(const ResolvedProgram& program, FileView view);
  /// Returns what was in the way, or an empty string.
  std::string start_qemu(const seccomp_notif& call, const ResolvedProgram& program,
                         std::vector<std::string> environment);

  std::vector<std::string> globs_;
  Channel& channel_;
  Correspondent correspondent_;
  int listener_ = -1;
  std::set<std::vector<std::string>> reported_;
  /// Threads that were interrupted in vain, and so are about to make the same call again.
  std::set<pid_t> given_back_;
};

} // namespace jitrig
