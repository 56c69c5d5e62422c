#pragma once

#include "harness/oracle/activation.hpp"

namespace jitrig {

class Advisor;

/// The first time that a column is seen wrong at an instruction. For `View::from_callee`, the
/// machine stands in the callee. It may yet be withdrawn: see `Activation::Kind::assumed`.
struct Sighting {
  const FunctionRecord& function;
  std::uint64_t offset;
  View view;
  std::uint64_t earlier_visits;
  const Activation& activation;
  Machine& machine;
};

/// Holds the row of one instruction to the truth of one activation, and keeps the evidence.
class RowChecker {
public:
  RowChecker(const Abi& abi, CodeMap& code);

  /// The registers that `check` will want, beside the stack pointer.
  SlotMask inputs(Site& site, Memory& memory) {
    const SiteView& seen = prepared(site, View::interrupted, memory);
    const SlotMask unruled = seen.row != nullptr ? ~seen.row->ruled() : all_slots;
    // Recording the truth needs them all.
    return !seen.evidence->checked && !seen.unknowable
               ? all_slots
               : (site.function->preserved & unruled) |
                     (seen.row != nullptr ? seen.row->inputs() : 0);
  }
  /// `registers` are those of the frame itself. Returns false when nothing could be compared.
  bool check(Site& site, View view, const RegisterSet& registers, Activation& frame,
             Machine& machine);

  std::function<void(const Sighting&)> on_sighting{};
  Advisor* advisor = nullptr; ///< Is shown every comparison.
  /// Registers that had to be compared, but that the engine cannot read.
  SlotMask unreadable() const { return unreadable_; }

private:
  struct Subject {
    Site& site;
    View view;
    const RegisterSet& registers;
    Activation& frame;
    Machine& machine;
  };

  SiteView& prepared(Site& site, View view, Memory& memory) {
    SiteView& seen = site.views[static_cast<std::size_t>(view)];
    if (seen.evidence == nullptr) {
      prepare(site, view, memory);
    }
    return seen;
  }
  void prepare(Site& site, View view, Memory& memory);
  FrameAddress frame_address(const Site& site, View view) const;
  Address true_cfa(const Activation& frame) const;
  Address lowest_safe_address(const Subject& subject) const;
  SlotMask excused_columns(const Subject& subject, const PreparedRow& row,
                           const Recovered& recovered);
  SlotMask wrong_columns(const Subject& subject, const PreparedRow& row,
                         const Recovered& recovered);
  bool is_return_address_right(const Subject& subject, const PreparedRow& row, std::uint64_t stored,
                               const Place& place) const;
  bool is_save_right(const Subject& subject, Slot slot, std::uint64_t value,
                     const Place& place) const;
  SlotMask wrong_unruled(const Subject& subject, SlotMask unruled) const;
  SlotMask comparable_slots(const Subject& subject, const PreparedRow& row);
  /// The same comparisons as `wrong_columns`, for a plain row and without writing down what it
  /// recovers. False when there may be anything to record.
  bool shows_nothing_new(const Subject& subject, const PreparedRow& row, SlotMask recorded);
  void compare_fully(const Subject& subject, const SiteView& seen);

  // The slow path, in row_checker_record.cpp.
  void record(const Subject& subject, const SiteView& seen, SlotMask wrong);
  Address intended_cfa(const Subject& subject, const PreparedRow& row);
  void record_truth(const Subject& subject, Evidence& evidence) const;
  void record_reads_below_stack(const Subject& subject, const SiteView& seen, SlotMask wrong);
  Mismatch describe_mismatch(const Subject& subject, const SiteView& seen, Column column,
                             const Recovered& at_true_cfa) const;
  void compare_neighbours(const Subject& subject, const PreparedRow& row, Mismatch& mismatch);
  std::optional<RegisterRule> locate(const Subject& subject, Column column) const;

  const Abi& abi_;
  CodeMap& code_;
  Slot sp_;
  SlotMask unreadable_ = 0;
  std::array<std::uint64_t, max_slots> preserved_bits_{};
  Recovered recovered_;
  /// Consecutive instructions mostly share a row.
  std::shared_ptr<const PreparedRow> last_row_;
  const FunctionRecord* last_row_function_ = nullptr;
  View last_row_view_ = View::interrupted;
};

} // namespace jitrig
