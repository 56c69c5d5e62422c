#pragma once

// A function's rows as 32-bit ARM's unwinder takes them. Its .ARM.exidx has one entry for a whole
// function, so we write one for each row, and hand out that which holds the address in question.

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// The unwinder's instructions for the code from `at` up to the next row.
struct ExidxRow {
  std::uint64_t at = 0;
  Bytes opcodes{};
  bool ends_stack = false;
};

/// Refuses, as unsupported, the events that those instructions cannot express.
Error write_exidx_rows(const Abi& abi, const Function& function, std::vector<ExidxRow>& rows);

/// An entry of two words for each row, and then their part of .ARM.extab. Its size does not depend
/// on `address`, where it is to lie: within 1 GiB of both the function and `personality`.
Bytes write_exidx_table(const Abi& abi, const Function& function, std::span<const ExidxRow> rows,
                        Address address, Address personality);

constexpr std::size_t exidx_entry_size = 8;

} // namespace jitrig::emit
