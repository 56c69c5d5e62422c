#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"
#include "harness/unwind/notation.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// Where the function's instructions start, ascending: by decoding, put right by what executed.
std::vector<std::uint64_t> instruction_offsets(const Abi& abi, Decoder& decoder,
                                               const FunctionRecord& function);

FunctionReport report_coverage(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

/// One sentence for each reason, with the functions that it applies to.
std::vector<std::string> describe_unchecked(const Abi& abi,
                                            const std::vector<FunctionRecord*>& functions);

} // namespace jitrig
