#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// One finding for each cause, with all the instructions that share it.
std::vector<Finding> diagnose(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

} // namespace jitrig
