#pragma once

// Holds a row to a profile's state. A register is often in two places at once, so rows are judged
// by what they would recover, and not by their spelling.

#include "harness/unwind/assembly/frame_state.hpp"
#include "harness/unwind/row.hpp"

namespace jitrig::assembly {

enum class Verdict : std::uint8_t { right, wrong, not_known };

Verdict judge_cfa(const FrameState& state, const CfaRule& cfa);
/// These two take the CFA as right. A rule is wrong only where the value is known to be elsewhere.
Verdict judge_register(const FrameState& state, const Row& row, Slot slot);
Verdict judge_return_address(const FrameState& state, const Row& row);

} // namespace jitrig::assembly
