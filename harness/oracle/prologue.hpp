#pragma once

// What code that ran unobserved must have done, as far as it runs straight from its entry.

#include "harness/oracle/site_cache.hpp"

namespace jitrig {

/// Whether the code at `entry` saves a preserved register and returns without restoring it.
bool saves_for_caller(const SiteCache& sites, Address entry, Memory& memory);

/// The saves with which the frame's code begins. They may have been overwritten since.
std::vector<Provenance::Home> opening_saves(const SiteCache& sites, const Activation& frame,
                                            Memory& memory);

/// Applies an instruction to register values. Those that cannot be worked out lose theirs.
void advance_registers(const Abi& abi, const Instruction& instruction, bool maybe,
                       RegisterSet& registers);

} // namespace jitrig
