#pragma once

#include "harness/plugin/handler_call.hpp"

namespace jitrig {

struct CopyTask {
  const Target& target;
  Decoder& decoder;
  QemuMachine& machine;
  HandlerCall call;
  CopyReport& report;
};

/// Returns the copy's pid, or a negative number. The copy does the task, posts `is_done` and ends.
pid_t fork_copy(CopyTask task);

} // namespace jitrig
