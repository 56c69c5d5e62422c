#pragma once

// Entries as text, for `dump` and for tracing.

#include "harness/object/tables/cfi_table.hpp"

namespace jitrig {

/// The header's fields, and a line for each instruction with its bytes.
std::string list_entry(const Cie& cie);
std::string list_entry(const Fde& fde);

} // namespace jitrig
