#include "harness/explain/advice/executed_profile.hpp"

#include "harness/unwind/assembly/row_judge.hpp"
#include "harness/unwind/assembly/static_check.hpp"

namespace jitrig {
namespace {

std::optional<assembly::FrameState> state_on_entry(const Abi& abi, const FunctionRecord& function) {
  const auto first = function.evidence.find({0, View::interrupted});
  if (first == function.evidence.end() || !first->second.checked) {
    return std::nullopt;
  }
  const Evidence& evidence = first->second;
  // A tail call leaves copies behind that no later call need find.
  if (evidence.is_clean() && evidence.declared &&
      assembly::is_row_of_a_call(abi, evidence.declared->row())) {
    return assembly::FrameState(abi);
  }
  assembly::FrameState state(abi, *evidence.truth);
  // What the parent allocated at run time may differ next time, unlike its frame pointer.
  if (evidence.frame_pointer_offset) {
    state.set(abi.slot_of(abi.frame_pointer),
              state.plus(state.cfa(), -*evidence.frame_pointer_offset));
  }
  if (evidence.sp_offset_varies) {
    state.set(state.sp_slot(), {});
  }
  return state;
}

bool contradicts_execution(const assembly::Profile& profile, const FunctionRecord& function) {
  for (const auto& [offset, point] : profile.instructions()) {
    const auto seen = function.evidence.find({offset, View::interrupted});
    if (seen != function.evidence.end() && seen->second.checked &&
        judge_cfa(*point.state, seen->second.truth->cfa) == assembly::Verdict::wrong) {
      return true;
    }
  }
  return false;
}

} // namespace

ExecutedProfile::ExecutedProfile(const Abi& abi, const FunctionRecord& function,
                                 assembly::Doubt doubt)
    : profiler(function.unit->object),
      symbol{.name = function.name, .range = function.range, .mode = function.mode},
      profile(profiler.profile(symbol,
                               function.code.size() <= assembly::max_function_size
                                   ? ByteView(function.code)
                                   : ByteView(),
                               nullptr, state_on_entry(abi, function), doubt)) {
  if (contradicts_execution(profile, function)) {
    profile.discard("execution contradicts it");
  }
}

std::vector<Finding> check_unexecuted_paths(const Abi& abi, const FunctionRecord& function) {
  // The code of a function that never ran may not have been written yet.
  if (!function.is_chosen || function.executed.empty() || function.replaced ||
      function.preserved != abi.callee_saved_slots()) {
    return {};
  }
  ExecutedProfile analysed(abi, function, assembly::Doubt::assumed_paths);
  analysed.profile.waive(function.given_up);
  std::vector<Finding> findings = assembly::compare_with_profile(
      analysed.profiler, analysed.symbol, function.code, analysed.profile,
      [&](assembly::Offset offset) {
        return !function.executed.contains(offset) &&
               !function.evidence.contains({offset, View::interrupted});
      });
  for (Finding& finding : findings) {
    finding.function = function.name;
    for (ListingLine& line : finding.listing) {
      line.executed = function.executed.contains(line.offset);
    }
  }
  return findings;
}

} // namespace jitrig
