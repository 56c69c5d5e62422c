#pragma once

// The few DWARF expressions that unwinders without a table need for their rows.

#include "targets/abi.hpp"

namespace jitrig {

/// `reg` + `offset`
Bytes register_plus(const Abi& abi, DwarfRegister reg, std::int64_t offset);
/// The word at `reg` + `offset`, plus `addend`.
Bytes word_at_register_plus(const Abi& abi, DwarfRegister reg, std::int64_t offset,
                            std::int64_t addend);

} // namespace jitrig
