#pragma once

#include "harness/oracle/blocks/shortcut.hpp"
#include "harness/oracle/judge/invariants.hpp"

namespace jitrig {

/// Watches the judge go over a segment or a call site once, and writes down what that depended on.
class ShortcutBuilder {
public:
  /// `registers` are the frame's own before the first instruction, and must stay so. `from` is its
  /// shape then. With `is_early`, the list has room for shortcuts that suit few visits.
  ShortcutBuilder(const Abi& abi, Judge& judge, const Activation& frame, const Shape& from,
                  const RegisterSet& registers, bool is_early);

  /// The frame's knowledge rests on this.
  void assume(const ValueCheck& check);
  void assume_depth() { needs_depth_ = true; }
  void assume_entry(const Site& entry) { shortcut_.entry = entry.pc; }
  /// The judge has just compared the row of `site`.
  void note_judgement(const Site& site, const Subject& subject, const Note& note);
  /// The witness has just seen `site`. `chain` may be null.
  void note_observation(const Site& site, const Subject& subject, const Invariants& invariants,
                        const PreparedRow* chain);
  /// Before an instruction's effects are applied. `known` has the registers that still hold what
  /// they did at first.
  void note_effects(const Segment::Step& step, const RegisterSet& known,
                    const Provenance& provenance, SlotMask watched);

  /// Whether it leaves out columns that this thread has recorded as wrong. Another thread must then
  /// record them for itself, since this one may yet withdraw them.
  bool is_private() const { return is_private_; }
  bool counts_visits() const { return counts_visits_; }
  /// Works out the checks.
  void conclude(Memory& memory);
  /// After `conclude`: whether a shortcut can say all that the judgement rests on.
  bool is_whole() const { return is_whole_; }
  /// After `conclude`.
  std::vector<ValueCheck> still_held() const;
  /// Its parts are the builder's until it is kept.
  Shortcut& shortcut() { return shortcut_; }
  Shortcut& keep(Instance& owner) const;

private:
  struct Access {
    Effect effect{};
    Address address = 0;
    bool makes_home = false;
    /// It surely moves a whole register to or from a home, and the segment leaves the copy alone.
    bool is_copy = false;
    std::vector<AddressRange> homes{};
  };

  /// One of the rows that the instructions are held to.
  struct Held {
    const PreparedRow* row = nullptr;
    SlotMask comparable = 0;
    SlotMask recorded = all_slots; ///< At every instruction.
  };

  void note_first(const Site& site, const Subject& subject);
  void hold_to(const Held& held, bool fixes_depth, Memory& memory);
  bool add_row_checks(const PreparedRow& row, SlotMask due, const Recovered& recovered);
  void add_check(const ValueCheck& check);
  void guard_exactly(Slot base, Slot index = no_slot);
  void guard_access(const Access& access);
  void guard_depth(bool fixes_depth);
  void lay_out_checks();
  std::optional<ValueCheck> copy_of(ValueCheck check, const Access& access) const;
  Address address_of(const ValueCheck& check) const {
    return abi_.wrap(frame_.caller_sp + static_cast<Address>(check.offset));
  }

  const Abi& abi_;
  Judge& judge_;
  const Activation& frame_;
  const Shape& from_;
  const RegisterSet& registers_;
  Slot sp_;
  bool is_early_;

  const Site* judged_ = nullptr;
  std::array<Held, every_reader.size()> held_{};
  Held chain_{};
  bool is_chain_fixed_ = false; ///< Its head is always at the same place in the frame.
  bool is_whole_ = true;
  Address lowest_safe_ = 0;
  bool is_private_ = false;
  bool counts_visits_ = false;
  bool needs_depth_ = false;
  bool depth_varies_ = true;

  std::vector<Access> accesses_;
  SlotMask written_ = 0;
  bool stores_anywhere_ = false;

  Shortcut shortcut_;
  RowCheck row_check_;
  std::vector<Guard> guards_;
  std::vector<ValueCheck> checks_;
  std::vector<ValueCheck> pointers_;           ///< Into the frame, as guards have found.
  std::span<const ValueCheck> fresh_checks_{}; ///< Those that `from_` does not hold, slots last.
};

} // namespace jitrig
