#pragma once

#include "targets/abi.hpp"

namespace jitrig::emit {

/// Null when this program was built for none of our targets.
const Abi* host_abi();

/// False when this copy of the library is in a shared library.
bool is_part_of_executable();

} // namespace jitrig::emit
