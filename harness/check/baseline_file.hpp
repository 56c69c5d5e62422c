#pragma once

#include "harness/check/known_fault.hpp"

#include <filesystem>

namespace jitrig {

/// Throws `Error`, which names the place and the cause, for a file that is not a baseline.
std::vector<KnownFault> read_baseline(const std::filesystem::path& path);
void write_baseline(const std::filesystem::path& path, const std::vector<KnownFault>& faults);

} // namespace jitrig
