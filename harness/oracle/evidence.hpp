#pragma once

// What was seen at one instruction. It is plain data: rows are shared, but never change.

#include "harness/unwind/readers.hpp"
#include "harness/unwind/row_evaluator.hpp"

#include <memory>

namespace jitrig {

/// An instruction is seen as the innermost frame and, if it is a call, from its callee.
enum class View : std::uint8_t { interrupted, from_callee };

/// One column that was wrong at one instruction.
struct Mismatch {
  enum class Kind : std::uint8_t {
    wrong,        ///< The rule gives something else, or is right only by coincidence.
    unusable,     ///< The rule cannot be evaluated; `detail` says why.
    no_rows,      ///< In the CFA's column.
    signed_state, ///< In the return address's column.
    astray, ///< After a switch of stacks, the row gives neither the old caller nor the new one.
    // These three have their whole story in `detail`.
    ignored_table,
    false_signal_frame,
    wrong_signature,
    below_stack, ///< The rule is right, but reads memory that a signal may overwrite.
    in_scratch,  ///< The return address is right, but only while the callee spares its register.
    /// In the CFA's column: the row skips a caller that is the same call of the same function.
    shares_frame,
    /// The value is nowhere and the frame has not returned, so no table could be right.
    lost,
    /// The frame returned with the register changed, which is no fault of the table.
    not_preserved,
  };

  Column column = no_slot;
  Kind kind = Kind::wrong;
  RegisterRule declared{}; ///< "Unchanged" for no rule. Not for the CFA.
  std::optional<RegisterRule> actual{};
  std::int64_t cfa_error = 0; ///< The declared CFA less the true one.
  std::string detail{};
  /// The register whose saved value overlaps the declared slot, and whether it is all of it.
  Column occupant = no_slot;
  bool occupies_whole = false;
  bool skips_caller = false; ///< The row as a whole leads, rightly, to the caller's caller.

  /// The offsets over which the column keeps its declared rule, and whether the rule before
  /// or after that stretch would have been right here.
  AddressRange stretch{};
  bool previous_rule_fits = false;
  bool next_rule_fits = false;
  Readers readers = 0; ///< Those for whom the column is wrong; the account fills it in.

  friend bool operator==(const Mismatch&, const Mismatch&) = default;
};

/// Whether the table is to blame, and not merely fragile.
inline bool is_table_fault(const Mismatch& mismatch) {
  return mismatch.kind < Mismatch::Kind::below_stack;
}

/// Why an instruction is not proved, although nothing was found wrong at it.
enum class Doubt : std::uint8_t {
  none,
  proved_call,
  return_address_left,
  links_own_frames,
  row_reads_more,
  switched,
  rewritten,
  too_many_observations,
};

/// As a report gives the reason.
std::string describe(Doubt doubt);

struct Evidence {
  std::shared_ptr<const PreparedRow> declared{}; ///< Null where there is no row.
  /// What execution showed, on the visit that went most wrong. Its CFA is on the stack pointer. A
  /// value that could not be found is `undefined`.
  std::shared_ptr<const Row> truth{};
  /// The CFA less the frame pointer, where that pointed into the frame.
  std::optional<std::int64_t> frame_pointer_offset{};
  std::optional<std::int64_t> declared_cfa_error{};
  std::vector<Mismatch> mismatches{};
  bool chain_head_is_callers = false; ///< The register that heads the frame chain is unchanged.
  bool sp_offset_varies = false;      ///< From visit to visit, as with run-time allocation.
  bool is_on_other_stack = false;     ///< Than its frame.
  bool checked = false;               ///< False while nothing counts: never compared, or withdrawn.
  Doubt doubt = Doubt::none;

  bool is_clean() const { return checked && mismatches.empty() && doubt == Doubt::none; }
  /// Rows are equal if they are the same object.
  friend bool operator==(const Evidence&, const Evidence&) = default;
};

/// Adds what another visit showed at the same instruction, which must have a truth. The order of
/// merging does not change which columns are wrong, or how.
void merge(Evidence& into, const Evidence& other);

/// How an activation returned.
struct Return {
  SlotMask changed = 0; ///< The callee-saved registers that its caller got back changed.
  SlotMask hold_pc = 0; ///< Those of them that hold the return address, as a thunk's result does.
};

/// It is then known what became of a value that was nowhere. Returns whether that is news.
bool settle_lost_value(Mismatch& mismatch, const Return& how);

/// Puts one mismatch in place of those in `columns`, for a row that a switch did not bear out.
void mark_astray(Evidence& evidence, SlotMask columns);

/// A frame as execution made it.
struct TrueCaller {
  Address return_address = 0; ///< With the mode bit. For a signal, the interrupted pc.
  Address sp = 0;
  RegisterSet registers{}; ///< The callee-saved ones, and the stack pointer.
  bool interrupted = false;
};

} // namespace jitrig
