#include "harness/explain/advice/trials.hpp"

#include "harness/explain/account/late_judge.hpp"

#include <algorithm>

namespace jitrig {

Observations observations_of(const FunctionRecord& function, std::uint64_t offset, View view) {
  Observations list;
  const auto evidence = function.evidence.find({offset, view});
  const auto kept = function.observations.find({offset, view});
  if (evidence != function.evidence.end() && evidence->second.checked &&
      kept != function.observations.end()) {
    for (const record::Observation& observation : kept->second) {
      list.push_back(&observation);
    }
  }
  return list;
}

FrameAddress frame_address(const FunctionRecord& function, const record::Observation& observation) {
  return frame_address((function.range.begin + observation.spot.offset) | observation.mode,
                       observation.return_distance, observation.spot.view);
}

bool accepts(const Abi& abi, const FunctionRecord& function, const record::Observation& observation,
             Row row) {
  const Replay replay(abi, observation, function.range.begin + observation.spot.offset, true,
                      function.preserved);
  const FoundRow found{std::make_shared<PreparedRow>(abi, std::move(row))};
  const Judgement judgement = Judge(abi).judge(replay.subject(), found, function.range, {}, false);
  return std::ranges::none_of(judgement.evidence.mismatches, is_table_fault);
}

} // namespace jitrig
