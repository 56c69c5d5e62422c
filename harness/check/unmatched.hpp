#pragma once

#include "harness/check/inbox.hpp"

namespace jitrig {

/// Each `--emulate`, `--module` and `--function`, and whether it matched anything on any target.
std::vector<Choice> match_choices(Inbox& inbox, const CheckOptions& options);

} // namespace jitrig
