#pragma once

#include "harness/check/check.hpp"

namespace jitrig {

/// Writes each sample as the kernel would, and has the real perf name and unwind them after the
/// run. `program` is empty for the one on the PATH. Throws `Error` when it is not installed.
std::unique_ptr<CheckExtension> make_profiler(const std::filesystem::path& program);

} // namespace jitrig
