#include "harness/explain/advice/frame_chain.hpp"

#include <fmt/format.h>

namespace jitrig {

std::vector<Cause> explain_frame_chain(const Abi& abi, const Symptoms& symptoms) {
  // Calls have findings of their own: every prologue has a gap, but a call need have none.
  std::map<std::pair<View, bool>, Symptoms> groups;
  for (const Symptom& symptom : symptoms) {
    if (symptom.mismatch->kind != Mismatch::Kind::below_stack) {
      groups[{symptom.view, symptom.evidence->chain_head_is_callers}].push_back(symptom);
    }
  }
  const std::string head = abi.register_name(abi.frame_chain->head);
  std::vector<Cause> causes;
  for (auto& [key, group] : groups) {
    const auto [view, skips] = key;
    const char* when = view == View::from_callee ? "while a callee runs" : "when it stops here";
    causes.push_back(
        {skips ? "frame-skipped" : "frame-lost",
         skips ? fmt::format(
                     "a profiler skips this function's caller {}: {} still has the caller's value",
                     when, head)
               : fmt::format("a profiler loses the stack {}: {} does not lead to this frame's link "
                             "and return address",
                             when, head),
         std::move(group)});
  }
  return causes;
}

} // namespace jitrig
