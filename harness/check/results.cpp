#include "harness/check/results.hpp"

#include "harness/check/idle_functions.hpp"
#include "harness/check/reader_verdicts.hpp"
#include "harness/check/unmatched.hpp"
#include "harness/report/verdict.hpp"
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
    return has_checked_code(result) ||
           std::ranges::any_of(result.findings, [](const Finding& finding) {
             return finding.severity != Severity::warning;
           });
  }
  auto weight() const {
    return std::tuple(has_verdict(), has_run_chosen_code, has_unpublished_code,
                      !result.functions.empty(), use);
  }
};

/// Processes that each generate the same function each show its faults.
void drop_repeats(std::vector<Finding>& findings) {
  using Identity = std::tuple<std::string, std::string, std::string, std::string, Severity,
                              std::vector<std::uint64_t>>;
  std::map<Identity, std::size_t> places;
  std::vector<Finding> distinct;
  for (Finding& finding : findings) {
    const auto [place, is_new] =
        places.try_emplace({finding.producer, finding.function, finding.code, finding.message,
                            finding.severity, finding.offsets},
                           distinct.size());
    if (is_new) {
      distinct.push_back(std::move(finding));
    } else {
      ++distinct[place->second].repeats;
    }
  }
  findings = std::move(distinct);
}

/// A list with no ELF object in it is in a runtime's own format, for a reader that it supplies.
void excuse_private_format(InterfaceUse use, Result& result) {
  const auto is_foreign = [](const Finding& finding) { return finding.code == "not-elf"; };
  if (use == InterfaceUse::registered && std::ranges::any_of(result.findings, is_foreign)) {
    std::erase_if(result.findings, is_foreign);
    // No debugger follows a back link, and Erlang leaves its own as it finds the memory.
    for (Finding& finding : result.findings) {
      if (finding.code == "broken-list" &&
          finding.message.find("point back") != std::string::npos) {
        finding.severity = Severity::warning;
      }
    }
    result.unchecked.emplace_back("what was registered through GDB's JIT interface, which is in a "
                                  "format of the program's own");
  }
}

Draft make_draft(TargetEvidence& evidence, const Result& run, const CheckOptions& options,
                 const CheckExtensions& extensions) {
  Account& account = evidence.account;
  Draft draft{run};
  Result& result = draft.result;
  result.unchecked.clear();
  result.findings.clear();
  result.target = account.target().abi.name;
  result.cpu = join({evidence.cpus.begin(), evidence.cpus.end()}, " and ");
  account.close();
  for (const auto& extension : extensions) {
    extension->before_report(account);
  }
  account.report(result);
  drop_repeats(result.findings);
  draft.has_run_chosen_code = std::ranges::any_of(account.functions(), &FunctionRecord::is_chosen);
  excuse_private_format(account.registrations().use(), result);
  draft.has_unpublished_code = account.has_unpublished_code();
  add_idle_functions(account, result);
  if (options.engine_kind != CheckEngine::native) {
    offer_native_engine(account, result);
  }
  result.unchecked.insert(result.unchecked.end(), evidence.unchecked.begin(),
                          evidence.unchecked.end());
  for (const auto& extension : extensions) {
    extension->finish(account, result);
  }
  if (options.unwinder == UnwinderKind::cfi) {
    judge_readers(account, options.required, result);
  }
  draft.use = account.registrations().use();
  draft.why_nothing_registered = account.registrations().why_nothing_registered();
  return draft;
}

std::string why_nothing_was_checked(const Draft& draft, bool chooses_by_name,
                                    const std::vector<std::string>& unmatched) {
  if (!chooses_by_name && draft.has_unpublished_code && !draft.has_run_chosen_code) {
    return "the generated code that ran is not published. `jitrig check --unwinder frame-pointer` "
           "checks its frame chain, and "
           "`jitrig check --suggest --unwinder assembly` writes the table that it lacks";
  }
  if (!chooses_by_name && !draft.why_nothing_registered.empty()) {
    return draft.why_nothing_registered;
  }
  if (!unmatched.empty()) {
    return join(unmatched, "; ");
  }
  return draft.has_run_chosen_code
             ? "the code ran only where its caller or its rows could not be known"
             : fmt::format("the {} code never ran", chooses_by_name ? "selected" : "registered");
}

} // namespace

CheckOutcome draw_results(Inbox& inbox, const Result& run, const CheckOptions& options,
                          const CheckExtensions& extensions) {
  const CodeChoice& choice = options.choice;
  std::vector<Draft> drafts;
  for (TargetEvidence& evidence : inbox.targets()) {
    drafts.push_back(make_draft(evidence, run, options, extensions));
  }
  std::vector<Choice> choices = match_choices(inbox, options);
  std::vector<std::string> unmatched;
  for (const Choice& given : choices) {
    if (!given.miss.empty()) {
      unmatched.push_back(given.miss);
    }
  }
  // Without the right executable, no other choice could match.
  const bool has_missed_executable =
      std::ranges::any_of(std::span(choices).first(options.emulated.size()),
                          [](const Choice& given) { return !given.miss.empty(); });
  // A shell or a test runner on another target than the program's needs no result of its own.
  std::ranges::sort(drafts, {}, [](const Draft& draft) { return draft.result.target; });
  std::ranges::stable_sort(drafts, std::greater{}, &Draft::weight);
  std::vector<Result> results;
  for (Draft& draft : drafts) {
    if ((draft.result.status == Status::pass || draft.result.status == Status::unsupported) &&
        !has_checked_code(draft.result)) {
      draft.result.status = Status::unsupported;
      draft.result.reason =
          "nothing was checked: " + why_nothing_was_checked(draft, choice.is_by_name(), unmatched);
    }
    if (results.empty() || draft.has_verdict()) {
      results.push_back(std::move(draft.result));
      continue;
    }
    std::ranges::move(draft.result.findings, std::back_inserter(results.front().findings));
    for (const UncheckedShare& share : draft.result.shares.unchecked) {
      results.front().shares.add_unchecked(share.reason, share.instructions);
    }
    for (const std::string& sentence : draft.result.unchecked) {
      results.front().unchecked.push_back(fmt::format("on {}, {}", draft.result.target, sentence));
    }
  }
  Result& first = results.front();
  if (!options.is_one_of_many && !unmatched.empty() &&
      (first.status == Status::pass ||
       (first.status == Status::unsupported && has_missed_executable))) {
    first.status = Status::error;
    first.reason = join(unmatched, "; ");
  }
  first.findings.insert(first.findings.end(), run.findings.begin(), run.findings.end());
  first.unchecked.insert(first.unchecked.end(), run.unchecked.begin(), run.unchecked.end());
  return {std::move(results), std::move(choices)};
}

} // namespace jitrig
