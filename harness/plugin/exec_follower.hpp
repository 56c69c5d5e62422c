#pragma once

#include "harness/plugin/qemu/bridge.h"
#include "harness/relay/correspondent.hpp"
#include "harness/relay/launch.hpp"

namespace jitrig {

/// Turns one `execve` into that of a QEMU with the plugin, or says why it cannot.
class FollowedExec {
public:
  /// Changes `call`, which then points into this object. Throws `Error` when the QEMU is missing.
  FollowedExec(jitrig_exec& call, Correspondent& correspondent, const Channel& channel);

  /// The process is still here.
  void note_failure();

private:
  /// Returns what is in the way, or an empty string.
  std::string open_files(const ResolvedProgram& program, const Channel& channel);
  /// Returns a copy that stays open across `execve`.
  int pass_on(int file);

  Correspondent& correspondent_;
  bool takes_back_ = false;
  LaunchFiles files_;
  std::vector<FileDescriptor> passed_on_;
  ExecCall call_;
  std::vector<char*> argument_pointers_;
  std::vector<char*> environment_pointers_;
};

} // namespace jitrig
