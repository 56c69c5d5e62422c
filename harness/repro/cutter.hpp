#pragma once

#include "harness/check/check.hpp"

namespace jitrig::repro {

/// Writes a scenario into `folder` for each distinct fault that execution proved, with the debug
/// object that it came from. Each is run first, and kept only if it gives the same finding; the
/// result's `unchecked` names the faults that got none. Throws `Error` unless `folder` is new or
/// empty.
std::unique_ptr<CheckExtension> make_cutter(const std::filesystem::path& folder);

} // namespace jitrig::repro
