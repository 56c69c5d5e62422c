#pragma once

#include "harness/explain/function_record.hpp"

namespace jitrig {

/// Holds the places that DWARF gives a function's parameters to its openings. Execution does not
/// know what the source means, so only what is wrong whatever it means is a finding. Returns how
/// many parameters were followed.
std::size_t check_parameters(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                             std::vector<Finding>& findings);

} // namespace jitrig
