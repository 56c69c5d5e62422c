#pragma once

#include "harness/report/result.hpp"

#include <filesystem>

namespace jitrig {

/// Copies a failed cell's files, and its result, to a folder under `root` that is named after the
/// cell, and sets `result.artifacts`. It replaces only a folder that an earlier run made for the
/// same cell. When they cannot be kept, `result.artifacts` stays empty and the cause is returned.
std::string keep_artifacts(const std::filesystem::path& work_directory,
                           const std::filesystem::path& root, Result& result);

} // namespace jitrig
