#pragma once

// Frame events as an assembler's `.cfi_` directives.

#include "harness/scenario/reader.hpp"

namespace jitrig::scenario {

/// One directive or a list of them, with `at` left zero.
std::vector<FrameEvent> read_directives(const Value& value);
/// What `read_directives` reads, such as "offset rbx, -16".
std::string directive_text(const Abi& abi, const FrameEvent& event);

} // namespace jitrig::scenario
