#pragma once

#include "harness/object/object_file.hpp"
#include "targets/target.hpp"

namespace jitrig {

/// The folder that holds the program's dynamic loader: `requested`, or else the root for a native
/// program, or else Debian's cross sysroot. Empty for the root. Throws `Error`, with the package to
/// install, when the loader is in none of them.
std::filesystem::path choose_sysroot(const Target& target, const ObjectFile& executable,
                                     const std::filesystem::path& requested);

} // namespace jitrig
