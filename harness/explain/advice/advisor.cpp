#include "harness/explain/advice/advisor.hpp"

#include "harness/explain/advice/executed_profile.hpp"
#include "harness/explain/advice/suggestion.hpp"
#include "harness/object/tables/cfi_table.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// Whether execution has shown the same rules to be wrong. A function's findings come last.
bool repeats_proven(const Finding& finding, const std::vector<Finding>& findings) {
  std::set<std::string> proven;
  for (auto other = findings.rbegin();
       other != findings.rend() && other->function == finding.function; ++other) {
    // A wrong CFA on one exit says nothing of another's, unless it is wrong in the body.
    if (!other->is_static && other->real_reader.empty() &&
        other->severity <= (other->code == "wrong-cfa" ? Severity::call_site : Severity::async)) {
      proven.insert(other->registers.begin(), other->registers.end());
    }
  }
  return !proven.empty() && std::ranges::all_of(finding.registers, [&](const std::string& name) {
    return proven.contains(name);
  });
}

} // namespace

void advise(const Abi& abi, const FunctionRecord& function, UnwinderKind unwinder,
            AdviceOptions options, Result& result) {
  if (function.executed.empty()) {
    return;
  }
  bool needs_rows = function.unit->object.cfi().find(function.range.begin) == nullptr;
  const std::size_t proven = result.findings.size();
  if (unwinder == UnwinderKind::cfi && !needs_rows) {
    needs_rows = std::ranges::any_of(function.evidence, [](const auto& seen) {
      return std::ranges::any_of(seen.second.mismatches, is_table_fault);
    });
    for (Finding& finding : options.check_unexecuted ? check_unexecuted_paths(abi, function)
                                                     : std::vector<Finding>{}) {
      needs_rows = true;
      if (!repeats_proven(finding, result.findings)) {
        result.findings.push_back(std::move(finding));
      }
    }
  }
  for (Finding& finding : std::span(result.findings).subspan(proven)) {
    const Readers only_at_calls =
        finding.severity == Severity::call_site ? 0 : reader_bit(Reader::exceptions);
    finding.readers =
        reader_names(function.tables & readers_of(function.unit->origin) & ~only_at_calls);
  }
  needs_rows |= std::ranges::any_of(function.other_evidence, [](const auto& others) {
    return std::ranges::any_of(others.second, [](const auto& seen) {
      const Evidence& evidence = seen.second;
      return evidence.declared && !evidence.declared->row().follows_chain &&
             std::ranges::any_of(evidence.mismatches, is_table_fault);
    });
  });
  if (options.suggest && needs_rows) {
    Suggestion suggestion = suggest_rows(abi, function);
    result.functions.back().suggestion = std::move(suggestion.text);
    if (!suggestion.why_none.empty()) {
      result.unchecked.push_back(function.name + ": there is no suggestion, because " +
                                 suggestion.why_none);
    }
  }
}

} // namespace jitrig
