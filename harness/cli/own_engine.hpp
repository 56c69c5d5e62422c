#pragma once

#include "harness/check/check.hpp"

namespace jitrig {

/// Found from where this program lies, so that an installation can be moved. They may be missing.
OwnEngine own_engine();

} // namespace jitrig
