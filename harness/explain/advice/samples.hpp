#pragma once

// Moments of execution are kept so that the judge can try another table without a second run, which
// a user's program might not repeat.

#include "harness/explain/function_record.hpp"

namespace jitrig {

using Samples = std::vector<const record::Sample*>;

/// Those of one instruction, unless what the oracle saw there has been withdrawn.
Samples samples_of(const FunctionRecord& function, std::uint64_t offset, View view);

/// Where an unwinder would look up the sample's row.
FrameAddress frame_address(const FunctionRecord& function, const record::Sample& sample);

/// Whether the judge finds no fault in the row for this moment.
bool accepts(const Abi& abi, const FunctionRecord& function, const record::Sample& sample, Row row);

} // namespace jitrig
