// Warnings about a right table: for readers that do not stand for their role in this run, and for
// limits of a reader that no table could mend.
#pragma once

#include "harness/explain/function_record.hpp"

namespace jitrig {

std::vector<Finding> warn_for_other_readers(const Abi& abi, const FunctionRecord& function);

/// Whether the row has the return address or the frame pointer below the stack pointer, which perf
/// does not copy.
bool reads_red_zone(const Abi& abi, const Evidence& evidence);
Finding warn_of_red_zone(const FunctionRecord& function);

} // namespace jitrig
