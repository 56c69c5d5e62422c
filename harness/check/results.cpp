#include "harness/check/results.hpp"

#include "harness/check/reader_verdicts.hpp"
#include "harness/check/unmatched.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// One target's result, and how much it has to say.
struct Draft {
  Result result{};
  bool has_run_chosen_code = false;
  InterfaceUse use = InterfaceUse::absent;
  std::string why_nothing_registered{};
  bool has_unpublished_code = false;

  bool has_verdict() const {
    return result.instructions_checked != 0 ||
           std::ranges::any_of(result.findings, [](const Finding& finding) {
             return finding.severity != Severity::warning;
           });
  }
  auto weight() const {
    return std::tuple(has_verdict(), has_run_chosen_code, has_unpublished_code,
                      !result.functions.empty(), use);
  }
};

void add_functions_that_never_ran(const Ledger& ledger, const FunctionSelector& selector,
                                  Result& result) {
  std::set<std::pair<const CodeUnit*, Address>> ran;
  for (const FunctionRecord* function : ledger.functions()) {
    // Code that is published in several ways has a unit for each.
    ran.emplace(function->unit.get(), function->range.begin);
    if (function->unit->is_generated()) {
      ran.emplace(nullptr, function->range.begin);
    }
  }
  std::vector<FunctionReport> idle;
  for (const std::shared_ptr<CodeUnit>& unit : ledger.units()) {
    // A table with no rows only marks an arena, which would count as one large function.
    for (CodeFunction& function : selector.may_select_from(*unit) &&
                                          unit->origin != Origin::unpublished &&
                                          !unit->has_only_personality()
                                      ? unit->functions()
                                      : std::vector<CodeFunction>{}) {
      const bool is_second_name = unit->origin != Origin::jit_interface && unit->is_generated();
      if (selector.selects(function) &&
          !ran.contains({is_second_name ? nullptr : unit.get(), function.range.begin}) &&
          (!is_second_name || ran.emplace(nullptr, function.range.begin).second)) {
        idle.push_back({.name = std::move(function.name),
                        .start = function.range.begin,
                        .size = function.range.size(),
                        .is_generated = unit->is_generated(),
                        .published = origin_names(origin_bit(unit->origin))});
      }
    }
  }
  std::ranges::stable_sort(idle, {}, &FunctionReport::start);
  if (!idle.empty()) {
    result.unchecked.push_back(fmt::format("{} never ran{}", counted(idle.size(), "function"),
                                           idle.size() == 1 ? ": " + idle.front().name : ""));
  }
  std::ranges::move(idle, std::back_inserter(result.functions));
}

/// Processes that each generate the same function each show its faults.
void drop_repeats(std::vector<Finding>& findings) {
  std::set<std::tuple<std::string, std::string, std::string, Severity, std::vector<std::uint64_t>>>
      seen;
  std::erase_if(findings, [&](const Finding& finding) {
    return !seen.emplace(finding.function, finding.code, finding.message, finding.severity,
                         finding.offsets)
                .second;
  });
}

/// A list with no ELF object in it is in a runtime's own format, for a reader that it supplies.
void excuse_private_format(InterfaceUse use, Result& result) {
  if (use == InterfaceUse::registered && std::erase_if(result.findings, [](const Finding& finding) {
                                           return finding.code == "not-elf";
                                         }) != 0) {
    result.unchecked.emplace_back("what was registered through GDB's JIT interface, which is in a "
                                  "format of the program's own");
  }
}

Draft make_draft(TargetEvidence& evidence, const Result& run, const CheckOptions& options,
                 const CheckExtensions& extensions) {
  Ledger& ledger = evidence.ledger;
  Draft draft{run};
  Result& result = draft.result;
  result.unchecked.clear();
  result.findings.clear();
  result.target = ledger.target().abi.name;
  result.cpu = join({evidence.cpus.begin(), evidence.cpus.end()}, " and ");
  ledger.sort_functions();
  ledger.report(result);
  drop_repeats(result.findings);
  draft.has_run_chosen_code = !result.functions.empty();
  excuse_private_format(ledger.registrations().use(), result);
  draft.has_unpublished_code = ledger.has_unpublished_code();
  const FunctionSelector selector(ledger.target().abi, options.choice);
  add_functions_that_never_ran(ledger, selector, result);
  result.unchecked.insert(result.unchecked.end(), evidence.unchecked.begin(),
                          evidence.unchecked.end());
  for (const auto& extension : extensions) {
    extension->finish(ledger, result);
  }
  if (options.unwinder == UnwinderKind::cfi) {
    judge_readers(ledger, options.required, result);
  }
  draft.use = ledger.registrations().use();
  draft.why_nothing_registered = ledger.registrations().why_nothing_registered();
  return draft;
}

std::string why_nothing_was_checked(const Draft& draft, bool selects_by_name,
                                    const std::vector<std::string>& unmatched) {
  if (!selects_by_name && draft.has_unpublished_code && !draft.has_run_chosen_code) {
    return "the generated code that ran is not published. `jitrig check --unwinder frame-pointer` "
           "checks its frame chain, and "
           "`jitrig check --suggest --unwinder assembly` writes the table that it lacks";
  }
  if (!selects_by_name && !draft.why_nothing_registered.empty()) {
    return draft.why_nothing_registered;
  }
  if (!unmatched.empty()) {
    return join(unmatched, "; ");
  }
  return draft.has_run_chosen_code
             ? "the code ran only where its caller or its rows could not be known"
             : fmt::format("the {} code never ran", selects_by_name ? "selected" : "registered");
}

} // namespace

std::vector<Result> draw_results(std::deque<TargetEvidence>& targets, const Result& run,
                                 const CheckOptions& options, const CheckExtensions& extensions) {
  const CodeChoice& choice = options.choice;
  std::vector<Draft> drafts;
  for (TargetEvidence& evidence : targets) {
    drafts.push_back(make_draft(evidence, run, options, extensions));
  }
  const std::vector<std::string> unmatched = describe_unmatched(targets, choice);
  // A shell or a test runner on another target than the program's needs no result of its own.
  std::ranges::sort(drafts, {}, [](const Draft& draft) { return draft.result.target; });
  std::ranges::stable_sort(drafts, std::greater{}, &Draft::weight);
  std::vector<Result> results;
  for (Draft& draft : drafts) {
    if (draft.result.status == Status::pass && draft.result.instructions_checked == 0) {
      draft.result.status = Status::unsupported;
      draft.result.reason =
          "nothing was checked: " + why_nothing_was_checked(draft, choice.is_by_name(), unmatched);
    }
    if (results.empty() || draft.has_verdict()) {
      results.push_back(std::move(draft.result));
      continue;
    }
    std::ranges::move(draft.result.findings, std::back_inserter(results.front().findings));
    for (const std::string& sentence : draft.result.unchecked) {
      results.front().unchecked.push_back(fmt::format("on {}, {}", draft.result.target, sentence));
    }
  }
  Result& first = results.front();
  if (first.status == Status::pass && !unmatched.empty()) {
    first.status = Status::error;
    first.reason = join(unmatched, "; ");
  }
  first.findings.insert(first.findings.end(), run.findings.begin(), run.findings.end());
  first.unchecked.insert(first.unchecked.end(), run.unchecked.begin(), run.unchecked.end());
  return results;
}

} // namespace jitrig
