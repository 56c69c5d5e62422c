#pragma once

#include "harness/support/files.hpp"

#include <sys/types.h>

#include <optional>

namespace jitrig {

/// While this lives, every `TemporaryDirectory` is made inside one folder, which a small child
/// process removes if jitrig is killed. Create it before any thread starts.
class Scratch {
public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

private:
  std::optional<TemporaryDirectory> folder_;
  FileDescriptor lifeline_;
  pid_t janitor_ = -1;
};

} // namespace jitrig
