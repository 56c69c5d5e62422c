#pragma once

#include "targets/abi.hpp"

namespace jitrig::emit {

/// Null when this program was built for none of our targets.
const Abi* host_abi();

} // namespace jitrig::emit
