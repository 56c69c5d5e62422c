#pragma once

#include "harness/explain/account/tally.hpp"
#include "harness/explain/account/timeline.hpp"
#include "harness/oracle/judge/judge.hpp"
#include "harness/oracle/row_finder.hpp"

namespace jitrig {

/// An observation, made ready for the judge again.
class Replay {
public:
  /// `pc` has no mode bit.
  Replay(const Abi& abi, const record::Observation& observation, Address pc, bool is_chosen,
         SlotMask preserved);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  const Subject& subject() const { return subject_; }

private:
  RegisterSet registers_;
  RegisterSet readable_;
  RecordedMachine machine_;
  Subject subject_;
};

/// Holds the tables of perf's files to the observations of the code that they describe.
class LateJudge {
public:
  LateJudge(const Abi& abi, const UnwinderOptions& unwinder, const Histories& histories,
            bool takes_snapshots)
      : abi_(abi), rows_(abi, unwinder), histories_(histories), takes_snapshots_(takes_snapshots),
        judge_(abi) {}

  /// What one function is given.
  struct Findings {
    std::vector<record::Judgement> judgements{};
    std::vector<record::Unchecked> unchecked{};
    std::vector<std::unique_ptr<record::Snapshot>> snapshots{};
  };

  /// `described` has the record's unit and place. The spots are by offset from its start.
  void judge(Instance& described, const Attachment& attachment, Findings& findings);

private:
  using Observations = std::span<const record::Observation>;

  Evidence judge_spot(const Instance& described, const FoundRow& found, Spot spot,
                      Observations observations, std::uint32_t first_version, Findings& findings);
  Evidence judge_proved_call(const Instance& described, const FoundRow& found, Spot spot,
                             record::Observation observation);
  Evidence judge_visit(const Instance& described, const FoundRow& found, const Subject& subject,
                       const record::Outcome* outcome);
  SlotMask columns_not_kept(const Subject& subject) const;

  const Abi& abi_;
  RowFinder rows_;
  const Histories& histories_;
  bool takes_snapshots_;
  Judge judge_;
};

} // namespace jitrig
