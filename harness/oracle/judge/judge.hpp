#pragma once

#include "harness/oracle/calls/activation.hpp"

namespace jitrig {

/// One frame at one instruction, with its truth.
struct Subject {
  Address pc;
  View view;
  bool is_chosen;
  SlotMask preserved;           ///< What its function must keep for the caller.
  const RegisterSet& registers; ///< Those of the frame itself.
  const Truth& frame;
  const Knowledge& known;
  Machine& machine; ///< For `View::from_callee`, it stands in the callee.
  /// For a call within one object, whose author may know which registers the callee spares.
  bool calls_own_helper = false;
  /// Where the memory that would tell has not been kept.
  std::optional<bool> links_own_frames{};
};

/// What one row is found to be at one visit.
struct Judgement {
  SlotMask wrong = 0;
  bool rests_on_scratch = false; ///< It is right only because the callee spared a register.
  bool skips_caller = false;
  Said said{};         ///< What it adds to that.
  Evidence evidence{}; ///< Only what is new. It is not checked if nothing is.
};

/// Holds a row to the truth, and says what differs. It belongs to one thread.
class Judge {
public:
  explicit Judge(const Abi& abi);

  /// The one way to a verdict, for a table that is there as the code runs and for one that comes
  /// later. It depends on nothing but its arguments. With `wants_truth`, the evidence is checked
  /// even if nothing is wrong. In judgement.cpp, like the next two.
  Judgement judge(const Subject& subject, const FoundRow& found, AddressRange function, Said said,
                  bool wants_truth);
  /// The caller that the latest row gave.
  Claim describe_claim(const Subject& subject, const PreparedRow& row, SlotMask columns);
  /// Whether a wrong row led rightly to `next`, for which its frame was then left. With `may_mix`,
  /// the frame may have put the new values in its own slots, as an unwinder does.
  bool is_borne_out(const Claim& claim, const RegisterSet& next, bool may_mix) const;

  /// The quick form of `compare`, for the usual kind of row. False when there may be anything to
  /// say of a column that is not `ignored`.
  bool is_surely_right(const Subject& subject, const PreparedRow& row, SlotMask ignored);
  /// Returns the wrong columns. Without a row, that is the CFA's.
  SlotMask compare(const Subject& subject, const PreparedRow* row);
  /// Whether the chain comes to the frame's own link by way of others. Code may build frames that
  /// no call instruction shows, as an interpreter does for the functions that it runs. Or whether
  /// the frame has moved its return address to a link that its caller made.
  bool passes_through_own_links(const Subject& subject, const PreparedRow& chain) const;
  /// The registers that a row is held to.
  SlotMask comparable_slots(const Subject& subject, const PreparedRow& row);
  Address true_cfa(const Truth& frame) const {
    return abi_.wrap(frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp));
  }
  /// Below this, a signal or a call may overwrite the stack.
  Address lowest_safe_address(const Subject& subject) const;
  std::uint64_t preserved_bits(Slot slot) const { return preserved_bits_[slot]; }

  /// The callee-saved registers that are no longer as they were on entry.
  SlotMask changed_registers(SlotMask preserved, const Truth& frame, Machine& machine) const {
    SlotMask changed = machine.differing_registers(preserved, frame.entry);
    for_each_slot(changed, [&](Slot slot) {
      if (preserved_bits_[slot] != ~std::uint64_t{0} &&
          ((machine.value(slot) ^ frame.entry[slot]) & preserved_bits_[slot]) == 0) {
        changed &= ~slot_bit(slot);
      }
    });
    return changed;
  }
  /// Of the latest comparison.
  const Recovered& recovered() const { return recovered_; }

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

  /// The scratch registers that a call's row reads, if it is right with them as the callee has them
  /// now.
  SlotMask spared_scratch(const Subject& subject, const PreparedRow& row);
  /// Whether the frame has moved into the lower part of its caller's, and the row says so.
  bool works_in_callers_frame(const Subject& subject, const Recovered& recovered) const;
  /// Whether the latest comparison gave the caller's caller.
  bool has_led_past_caller(const Subject& subject, const PreparedRow& row) const;
  Doubt doubt_frame(const Subject& subject, const PreparedRow& row);

  // About the latest comparison; in mismatches.cpp. These need all of the frame's registers.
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
