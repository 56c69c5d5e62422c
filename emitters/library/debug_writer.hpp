#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

struct DebugSections {
  Bytes info{};
  Bytes abbrev{}; ///< Its last byte is the zero that ends the table.
  Bytes line{};
  Bytes ranges{}; ///< Empty if no entry has a list, as is the next.
  Bytes locations{};
};

/// Writes a unit for each run of adjacent functions from one file, with a line sequence for each
/// function. Functions with neither file nor lines are left out. `functions` ascend by address.
Error write_debug_sections(const Abi& abi, std::span<const Function* const> functions,
                           const Options& options, DebugSections& sections);

} // namespace jitrig::emit
