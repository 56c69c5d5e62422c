#pragma once

// Rows as `readelf --debug-dump=frames-interp` writes them.

#include "harness/unwind/row.hpp"
#include "harness/unwind/row_evaluator.hpp"

namespace jitrig {

/// "rsp+16" or "exp".
std::string notation(const Abi& abi, const CfaRule& cfa);
/// "u", "s", "c-16", "v+8", "exp", "vexp", or the name of the register that holds it.
std::string notation(const Abi& abi, const RegisterRule& rule);
/// "rsp+16 rbx=c-16 ra=c-8", and "signed" after it when the return address is.
std::string notation(const Abi& abi, const Row& row);

/// "ra" for the row's return column, and otherwise the register's name.
std::string column_name(const Abi& abi, DwarfRegister reg, DwarfRegister return_column);

/// "r4", "r4 and r6", "d8-d15".
std::string name_registers(const Abi& abi, SlotMask columns);
std::string name_column(const Abi& abi, Column column);

} // namespace jitrig
