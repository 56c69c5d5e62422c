#pragma once

#include "harness/object/object_file.hpp"

namespace jitrig {

/// Whether a glob matches the function at an address: by any of its symbols, mangled or not, or by
/// that address, as in "0x1a40", where there is no symbol.
bool names_function_at(const std::string& glob, const ObjectFile& object, Address address);

} // namespace jitrig
