#pragma once

#include "harness/oracle/oracle.hpp"

#include <unordered_map>

namespace jitrig {

/// One thread's evidence for one spot.
struct Note {
  Evidence evidence{};
  Spot spot{};
  const FoundRow* found = nullptr;
  std::unique_ptr<Note> other{}; ///< For `found`'s.
  SlotMask recorded = 0;         ///< The columns that need no second look.
  SlotMask warned = 0;
  /// What was wrong by the old caller, but right by where a switch then led. Later visits are
  /// expected to end likewise, and only leave a claim.
  std::optional<std::vector<Mismatch>> acquitted{};
  bool was_clean = false; ///< When the journal last heard.
  std::uint8_t sample_count = 0;
  std::array<std::uint32_t, 4> sampled_frame_sizes{};
};

/// One thread's evidence. It has the judge look at instructions, keeps what that shows, and tells
/// the journal of each change. No other thread can touch it. It is used under the process's lock.
class Notebook {
public:
  explicit Notebook(Oracle& oracle);

  enum class Outcome : std::uint8_t { not_compared, compared, new_fault };

  /// The registers that `check` will want, beside the stack pointer.
  SlotMask inputs(Site& site, Memory& memory) {
    const FoundRow& found = oracle_.row_at(site, View::interrupted, memory);
    if (found.unknowable) {
      return 0;
    }
    const PreparedRow* row = found.row.get();
    // Recording the truth needs them all.
    return !note_of(site, View::interrupted, memory).evidence.checked || found.other ? all_slots
           : row == nullptr ? site.function->preserved
                            : (site.function->preserved & ~row->ruled()) | row->inputs();
  }
  /// `registers` are those of the frame itself.
  Outcome check(Site& site, View view, const RegisterSet& registers, Activation& frame,
                Machine& machine);
  Note& note_of(Site& site, View view, Memory& memory) {
    SiteView& seen = site.body().views[static_cast<std::size_t>(view)];
    return seen.thread == thread_ ? *seen.note : open_note(site, view, memory);
  }

  void withdraw(const Activation::Change& change);
  /// The frame is left for another than its caller, which resumes with `next`. Its claims are held
  /// to that. With `may_mix`, it may have put the new values in its own slots, as an unwinder does.
  void settle_claims(Activation& frame, const RegisterSet& next, bool may_mix);
  /// The frame has not been left so, and its claims were wrong.
  void reject_claims(Activation& frame);
  /// The frame has returned, with these registers changed, so it is known what became of the values
  /// that were nowhere.
  void settle_lost_values(const Activation& frame, SlotMask changed, const RegisterSet& now);
  /// Starts again as a new thread, as a forked child must: its parent may withdraw what it has.
  void forget_all();

  Judge& judge() { return judge_; }

private:
  struct Key {
    const RunningFunction* function;
    Address pc;
    View view;

    friend bool operator==(const Key&, const Key&) = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      return key.pc * 2 + (key.view == View::from_callee);
    }
  };

  Note& open_note(Site& site, View view, Memory& memory);
  Outcome check_row(Site& site, const Subject& subject, Note& note, Activation& frame);
  Outcome compare_fully(Site& site, const Subject& subject, Note& note, Activation& frame);
  bool calls_own_helper(const Site& site) const;
  bool record(Site& site, const Subject& partial, Note& note, Activation& frame, SlotMask wrong);
  void offer_sample(const Site& site, const Subject& subject, Note& note);
  void report_unread(const Site& site);
  void publish(Note& note);
  void convict(const Activation::Claim& claim, bool is_astray);

  Oracle& oracle_;
  const Abi& abi_;
  Judge judge_;
  Slot sp_;
  Id thread_;
  SlotMask reported_unreadable_ = 0;
  std::unordered_map<Key, Note, KeyHash> notes_;
  /// Freeing these would only make a child copy its parent's pages.
  std::vector<decltype(notes_)> inherited_;
};

} // namespace jitrig
