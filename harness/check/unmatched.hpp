#pragma once

#include "harness/check/inbox.hpp"

namespace jitrig {

/// A sentence for each `--function` and `--module` that matches nothing on any target, with the
/// nearest names.
std::vector<std::string> describe_unmatched(const std::deque<TargetEvidence>& targets,
                                            const CodeChoice& choice);

} // namespace jitrig
