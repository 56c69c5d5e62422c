#pragma once

#include "harness/explain/account/account.hpp"

namespace jitrig {

/// Adds the chosen functions that never ran, so that they count against the coverage.
void add_idle_functions(const Account& account, Result& result);

} // namespace jitrig
