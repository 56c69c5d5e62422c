#pragma once

#include "harness/explain/ledger.hpp"

namespace jitrig {

/// Counts the chosen functions that each reader crosses, gets wrong and has no table for. The last
/// is a finding for the `required` readers. The result must have its other findings.
void judge_readers(const Ledger& ledger, Readers required, Result& result);

} // namespace jitrig
