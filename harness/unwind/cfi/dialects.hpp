// Where the real readers depart from DWARF's own account of a row.
#pragma once

#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/reader_profiles.hpp"

namespace jitrig {

/// Makes a row of an FDE with this CIE mean what the reader takes it to mean.
void read_as(const ReaderProfile& profile, const Cie& cie, Row& row);

/// Why the reader fails on a row that it has read; empty if it does not. These faults are in no
/// value that the oracle compares. With `lands`, it goes on in the caller, as an exception does.
std::string why_refused(const ReaderProfile& profile, const Abi& abi, const Row& row, bool lands);

} // namespace jitrig
