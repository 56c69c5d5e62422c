#pragma once

#include "emitters/library/byte_writer.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// Appends a function's handlers as the C++ runtime's personality routine reads them: its
/// language-specific data area. That may be moved, as long as it stays aligned for a pointer.
void write_lsda(const Abi& abi, const Function& function, ByteWriter& out);

} // namespace jitrig::emit
