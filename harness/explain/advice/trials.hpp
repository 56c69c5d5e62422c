#pragma once

// Observations let the judge try another table without a second run, which a user's program might
// not repeat.

#include "harness/explain/function_record.hpp"

namespace jitrig {

using Observations = std::vector<const record::Observation*>;

/// Those of one instruction, unless what the oracle saw there has been withdrawn.
Observations observations_of(const FunctionRecord& function, std::uint64_t offset, View view);

/// Where an unwinder would look up the observation's row.
FrameAddress frame_address(const FunctionRecord& function, const record::Observation& observation);

/// Whether the judge finds no fault in the row for this observation.
bool accepts(const Abi& abi, const FunctionRecord& function, const record::Observation& observation,
             Row row);

} // namespace jitrig
