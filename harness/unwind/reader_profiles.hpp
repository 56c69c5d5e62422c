// What each real unwinder finds, takes and sees. A new one is one more entry in
// reader_profiles.cpp.
#pragma once

#include "harness/unwind/readers.hpp"
#include "harness/unwind/row.hpp"

namespace jitrig {

/// Something that DWARF allows, and that some reader does not take.
enum class Dialect : std::uint8_t {
  vector_rule,        ///< A rule for one of x86-64's xmm registers.
  val_offset,         ///< DW_CFA_val_offset.
  restored_cie_rule,  ///< DW_CFA_restore, where the CIE has a rule. The reader forgets that.
  undefined_but_kept, ///< "Undefined" for a register that keeps its value. The reader spoils it.
  register_operation, ///< DW_OP_regN, and then more operations.
  pick_of_deepest,    ///< DW_OP_pick of the entry at the bottom of the stack.
  nop_operation,      ///< DW_OP_nop.
  register_after_formula, ///< DW_CFA_def_cfa_register while the CFA is an expression.
  signing_with_pc,        ///< PAuth_LR's opcode.
};

enum class DebugFrameUse : std::uint8_t { never, as_last_resort, first };

struct ReaderProfile {
  std::string_view name{};
  Reader role{}; ///< The first profile of each role stands for it, unless a process shows another.
  /// For an unwinder that can throw: symbols of which its file has one, and no other's does.
  std::vector<std::string_view> marks{};

  // Where it finds tables.
  DebugFrameUse debug_frame = DebugFrameUse::never;
  /// It reads .eh_frame only through a search table with entries of 4 bytes.
  bool needs_search_table = false;
  /// It knows a registered table by one range, from its first function to its last.
  bool keeps_one_range = false;
  /// It restores each part of a register that has several columns by that part's rule alone.
  bool lands_by_columns = false;

  // What it takes.
  std::vector<Dialect> refuses{};

  // How much stack it sees.
  std::uint64_t stack_bytes = 0;   ///< From the stack pointer upwards; zero for all of it.
  std::string_view wider_option{}; ///< What makes that `max_stack_bytes`.
  std::uint64_t max_stack_bytes = 0;
  /// It stops at a caller whose frame lies below its callee's.
  bool needs_rising_stack = false;

  bool takes(Dialect dialect) const;
};

std::span<const ReaderProfile> reader_profiles();
const ReaderProfile& usual_profile(Reader role);

/// What the row has that the reader does not take, such as "DW_CFA_val_offset"; empty for nothing.
/// `undefined_but_kept` is left out, since only execution shows it.
std::string refused_dialect(const ReaderProfile& profile, const Abi& abi, const Row& row);

} // namespace jitrig
