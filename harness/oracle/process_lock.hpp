#pragma once

#include <mutex>

namespace jitrig {

/// Guards what a process's threads share, where they run in parallel. A thread may take it again.
struct ProcessLock {
  void (*lock)() = [] {};
  void (*unlock)() = [] {};
};

using Locked = std::lock_guard<const ProcessLock>;

} // namespace jitrig
