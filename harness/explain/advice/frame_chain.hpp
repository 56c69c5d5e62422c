#pragma once

#include "harness/explain/cause.hpp"
#include "harness/explain/function_record.hpp"

namespace jitrig {

/// Code that has dropped its frame may build others over the place, as in deoptimisation. The old
/// return address then still lies in the stack, but proves nothing, up to the next jump or return.
void doubt_rebuilt_frames(const Abi& abi, Decoder& decoder, FunctionRecord& function);

/// Says what a profiler that walks frame pointers gets wrong. It leaves out what no chain can
/// avoid. `instructions` are the function's offsets.
std::vector<Cause> explain_frame_chain(const Abi& abi, Decoder& decoder,
                                       const FunctionRecord& function,
                                       const std::vector<std::uint64_t>& instructions,
                                       Symptoms symptoms);

bool is_about_chain(const Finding& finding);

/// Puts one warning in place of what was found in functions that are only the callers of chosen
/// code.
void warn_of_callers_without_chain(const std::vector<FunctionRecord*>& functions,
                                   std::vector<Finding>& findings);

/// Whether the function puts anything but a link into the head of the chain.
bool cuts_chain(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

/// For functions that do so, and that code with a chain calls.
Finding warn_of_callees_that_cut_chain(const Abi& abi, const std::set<std::string>& names);

} // namespace jitrig
