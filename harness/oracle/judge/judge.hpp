#pragma once

#include "harness/oracle/calls/activation.hpp"

namespace jitrig {

/// One frame at one instruction, with its truth.
struct Subject {
  Address pc;
  View view;
  bool under_test;
  SlotMask preserved;           ///< What its function must keep for the caller.
  const RegisterSet& registers; ///< Those of the frame itself.
  const Activation& frame;
  const Knowledge& known;
  Machine& machine; ///< For `View::from_callee`, it stands in the callee.
};

/// Holds a row to the truth, and says what differs. It remembers only its latest comparison, and
/// belongs to one thread.
class Judge {
public:
  explicit Judge(const Abi& abi);

  /// The quick form of `compare`, for the usual kind of row. False when there may be anything to
  /// say of a column that is not `ignored`.
  bool is_surely_right(const Subject& subject, const PreparedRow& row, SlotMask ignored);
  /// Returns the wrong columns. Without a row, that is the CFA's.
  SlotMask compare(const Subject& subject, const PreparedRow* row);
  /// The scratch registers that a call's row reads, if it is right with them as the callee has them
  /// now.
  SlotMask spared_scratch(const Subject& subject, const PreparedRow& row);
  /// Whether the return address that the call pushed has been popped or overwritten.
  bool has_lost_pushed_address(const Subject& subject) const;
  /// Whether the chain comes to the frame's own link by way of others. Code may build frames that
  /// no call instruction shows, as an interpreter does for the functions that it runs.
  bool passes_through_own_links(const Subject& subject, const PreparedRow& chain);
  /// The registers that a row is held to.
  SlotMask comparable_slots(const Subject& subject, const PreparedRow& row);
  Address true_cfa(const Activation& frame) const {
    return abi_.wrap(frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp));
  }
  /// Below this, a signal or a call may overwrite the stack.
  Address lowest_safe_address(const Subject& subject) const;
  std::uint64_t preserved_bits(Slot slot) const { return preserved_bits_[slot]; }

  // About the latest comparison; in mismatches.cpp. These need all of the frame's registers.
  const Recovered& recovered() const { return recovered_; }
  /// The caller that the row gave.
  Activation::Claim describe_claim(const Subject& subject, const PreparedRow& row);
  /// Fills in what execution shows.
  void describe_truth(const Subject& subject, Evidence& evidence);
  /// For those of `fresh` that are to blame themselves, and not merely spoilt by a wrong CFA.
  std::vector<Mismatch> describe_mismatches(const Subject& subject, const FoundRow& found,
                                            SlotMask wrong, SlotMask fresh);
  /// The right rules that read where they should not.
  std::vector<Mismatch> describe_reads_below_stack(const Subject& subject, const PreparedRow& row,
                                                   SlotMask ignored) const;
  /// Finds how far the rule reaches within `function`, and whether the ones beside it would do.
  void compare_neighbours(const Subject& subject, const PreparedRow& row, Unwinder& unwinder,
                          AddressRange function, Mismatch& mismatch);

  // What could not be compared, for the owner to take.
  SlotMask unreadable = 0; ///< Registers that the engine cannot read.
  const OtherRegister* unread_holder = nullptr;

private:
  SlotMask excused_columns(const Subject& subject, const PreparedRow& row,
                           const Recovered& recovered);
  SlotMask wrong_columns(const Subject& subject, const PreparedRow& row,
                         const Recovered& recovered);
  bool is_return_address_right(const Subject& subject, const PreparedRow& row, std::uint64_t stored,
                               const Place& place) const;
  bool is_save_right(const Subject& subject, Slot slot, std::uint64_t value,
                     const Place& place) const;
  SlotMask wrong_unruled(const Subject& subject, SlotMask unruled) const;

  Address intended_cfa(const Subject& subject, const PreparedRow& row);
  Mismatch describe_mismatch(const Subject& subject, const FoundRow& found, Column column,
                             const Recovered& at_true_cfa) const;
  std::optional<RegisterRule> locate(const Subject& subject, Column column,
                                     const PreparedRow* declared) const;

  const Abi& abi_;
  SlotMask due_if_ruled_;
  Slot sp_;
  std::array<std::uint64_t, max_slots> preserved_bits_{};
  Recovered recovered_;
  /// Consecutive instructions mostly share a truth.
  std::shared_ptr<const Row> last_truth_;
};

} // namespace jitrig
