// Where the real readers depart from DWARF's own account of a row.
#pragma once

#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/readers.hpp"
#include "harness/unwind/row.hpp"

namespace jitrig {

/// Makes a row of an FDE with this CIE mean what the reader takes it to mean.
void read_as(Reader reader, const Cie& cie, Row& row);

/// Why libgcc cannot land in the caller by a row that it has read; empty if it can. These faults
/// are in no value that the oracle compares.
std::string why_libgcc_cannot_land(const Abi& abi, const Row& row);

} // namespace jitrig
