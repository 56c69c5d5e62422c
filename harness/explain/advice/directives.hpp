#pragma once

#include "harness/unwind/row.hpp"

namespace jitrig {

/// The row that a CIE gives a function on entry.
Row entry_row(const Abi& abi);

/// Gives the row the columns and the rules that libgcc needs, as well as debuggers.
void spell_for_every_reader(const Abi& abi, Row& row);

/// Appends the events, at offset `at`, that turn the row `from` into `to`.
void append_row_change(const Abi& abi, const Row& from, const Row& to, std::uint64_t at,
                       std::vector<FrameEvent>& events);

/// As the GNU and LLVM assemblers both take it on every target: with registers by number, and their
/// names in a comment.
std::string assembler_directive(const Abi& abi, const FrameEvent& event);

/// What makes an .ARM.exidx entry that says the same as the row, in the order of a prologue.
/// Nothing if no entry can.
std::optional<std::vector<std::string>> exidx_directives(const Abi& abi, const Row& row);

} // namespace jitrig
