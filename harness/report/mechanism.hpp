#pragma once

#include "harness/report/result.hpp"

namespace jitrig {

/// How the rows go wrong, as "epilogues have no rows": the finding's own phrase, or else what its
/// listing shows at the first wrong instruction. Empty where the message says as much.
std::string mechanism_of(const Finding& finding);

} // namespace jitrig
