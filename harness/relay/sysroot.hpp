#pragma once

#include "harness/object/object_file.hpp"
#include "targets/target.hpp"

namespace jitrig {

/// Whether it is a shared library that the system, or the sysroot, provides. `file` has no links.
bool is_system_library(const std::filesystem::path& file, const std::filesystem::path& sysroot);

/// The folder that holds the program's dynamic loader: `requested`, or else the root for a native
/// program, or else Debian's cross sysroot. Empty for the root. Throws `Error`, with the package to
/// install, when the loader is in none of them.
std::filesystem::path choose_sysroot(const Target& target, const ObjectFile& executable,
                                     const std::filesystem::path& requested);

} // namespace jitrig
