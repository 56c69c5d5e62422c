#pragma once

// An output may replace only what a user would not miss.

#include <filesystem>
#include <functional>
#include <string_view>

namespace jitrig {

/// Throws `Error` if there is a regular file at `path` that is neither empty nor, as `is_earlier`
/// tells from its contents, an earlier output of this kind. `kind` is such as "a JUnit report".
void require_replaceable(const std::filesystem::path& path, std::string_view kind,
                         const std::function<bool(std::string_view contents)>& is_earlier);

/// Whether they name one file, which need not exist yet.
bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other);

} // namespace jitrig
