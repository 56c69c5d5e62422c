#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// What execution showed, spelt as the declared row spells it wherever that is right, so that only
/// the faults differ.
Row true_row(const Abi& abi, const Evidence& evidence);

/// The disassembly around `wrong`, with the declared row beside the true one. `instructions` are
/// the function's offsets; both lists ascend.
std::vector<ListingLine> make_listing(const Abi& abi, Decoder& decoder,
                                      const FunctionRecord& function,
                                      const std::vector<std::uint64_t>& instructions,
                                      const std::vector<std::uint64_t>& wrong);

} // namespace jitrig
