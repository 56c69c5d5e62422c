#pragma once

#include "harness/code/code_map.hpp"
#include "harness/oracle/judge/judge.hpp"
#include "harness/oracle/row_finder.hpp"
#include "harness/oracle/scribe.hpp"

namespace jitrig {

/// One thread's evidence on the tables that the oracle has. It has the judge look at instructions,
/// keeps what that shows, and tells the journal of each change. It is used under the process's
/// lock.
class Notebook {
public:
  Notebook(const Abi& abi, const CodeMap& code, const RowFinder& rows, Scribe& scribe, Judge& judge,
           bool keeps_snapshots);

  enum class Outcome : std::uint8_t { not_compared, compared, new_fault };

  /// The registers that `check` will want, beside the stack pointer.
  SlotMask inputs(Site& site, Memory& memory);
  Outcome check(Site& site, const Subject& subject, Activation& frame);
  /// For a site that has rows.
  Note& note_of(Site& site, View view, Memory& memory) {
    SiteView& seen = site.body().from(view);
    return seen.thread == thread_ ? *seen.note : open_note(site, view, memory);
  }

  void withdraw(const Activation::Change& change);
  /// The frame is left for another than its caller, which resumes with `next`. Its claims are held
  /// to that.
  void settle_claims(Activation& frame, const RegisterSet& next, bool is_on_same_stack);
  /// The frame has not been left so, and its claims were wrong.
  void reject_claims(Activation& frame);
  void settle_lost_values(const Activation& frame, const Return& how);
  /// Starts again as a new thread, as a forked child must: its parent may withdraw what it has.
  void start_again() { thread_ = scribe_.new_id(); }

private:
  Note& open_note(Site& site, View view, Memory& memory);
  Outcome compare_fully(Site& site, Subject subject, Note& note, Activation& frame);
  void add_claim(const Site& site, const Subject& subject, SlotMask columns, Note& note,
                 Activation& frame);
  void report_unread(const Site& site, Memory& memory);
  void publish(Note& note);
  void convict(const Claim& claim, bool is_astray);

  const Abi& abi_;
  const CodeMap& code_;
  const RowFinder& rows_;
  Scribe& scribe_;
  Judge& judge_;
  bool keeps_snapshots_;
  Slot sp_;
  Id thread_;
  SlotMask reported_unreadable_ = 0;
  std::uint64_t snapshot_bytes_ = 0;
};

} // namespace jitrig
