#pragma once

#include "harness/explain/function_record.hpp"

namespace jitrig {

/// Whether it is code with no table that the linker or the C runtime put into a file, and that the
/// file's author cannot mend.
bool is_toolchain_stub(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

} // namespace jitrig
