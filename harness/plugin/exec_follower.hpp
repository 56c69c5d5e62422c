#pragma once

#include "harness/plugin/qemu/bridge.h"
#include "harness/relay/correspondent.hpp"

namespace jitrig {

/// Turns one `execve` into that of a QEMU with the plugin, or says why it cannot.
class FollowedExec {
public:
  /// Changes `call`, which then points into this object. Throws `Error` when the QEMU is missing.
  FollowedExec(jitrig_exec& call, Correspondent& correspondent, const Channel& channel);

  /// The process is still here.
  void note_failure();

private:
  Correspondent& correspondent_;
  bool takes_back_ = false;
  std::vector<std::string> arguments_;
  std::vector<std::string> environment_;
  std::vector<char*> argument_pointers_;
  std::vector<char*> environment_pointers_;
};

} // namespace jitrig
