#include "harness/oracle/advice/advisor.hpp"

#include "harness/oracle/advice/executed_profile.hpp"
#include "harness/oracle/advice/suggestion.hpp"
#include "harness/unwind/cfi/cfi_table.hpp"

#include <algorithm>

namespace jitrig {

void Advisor::advise(const FunctionRecord& function, UnwinderKind unwinder, Result& result) {
  if (function.executed.empty()) {
    return;
  }
  bool needs_rows = function.module->object.cfi().find(function.range.begin) == nullptr;
  if (unwinder == UnwinderKind::cfi && !needs_rows) {
    needs_rows = std::ranges::any_of(function.evidence, [](const auto& seen) {
      return std::ranges::any_of(seen.second.mismatches, is_table_fault);
    });
    for (Finding& finding :
         options_.check_unexecuted ? check_unexecuted_paths(function) : std::vector<Finding>{}) {
      needs_rows = true;
      result.findings.push_back(std::move(finding));
    }
  }
  if (options_.suggest && needs_rows) {
    Suggestion suggestion = suggest_rows(function, samples_);
    result.functions.back().suggestion = std::move(suggestion.text);
    if (!suggestion.why_none.empty()) {
      result.unchecked.push_back(function.name + ": there is no suggestion, because " +
                                 suggestion.why_none);
    }
  }
}

} // namespace jitrig
