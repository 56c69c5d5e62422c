#pragma once

#include "harness/object/object_file.hpp"

#include <functional>

namespace jitrig {

bool has_archive_magic(ByteView bytes);

/// Visits the files in a `.a`. Throws `Error` for a damaged one.
void for_each_member(ByteView archive,
                     const std::function<void(const std::string& name, ByteView bytes)>& visit);

} // namespace jitrig
