#pragma once

#include "harness/explain/account/account.hpp"

namespace jitrig {

/// Counts the chosen functions that each reader crosses, gets wrong and has no table for. The last
/// is a finding for the `required` readers. The result must have its other findings.
void judge_readers(const Account& account, Readers required, Result& result);

} // namespace jitrig
