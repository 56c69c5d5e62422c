#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

/// Gives each of a function's findings the instructions that lead to its fault, without their
/// operands, such as "pop". That is the same in each function that has the same bug. The words are
/// ours and not a disassembler's, so that a baseline means the same on any machine.
void add_patterns(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                  std::span<Finding> findings);

} // namespace jitrig
