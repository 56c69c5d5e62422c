#include "harness/report/verdict.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

namespace jitrig {
namespace {

constexpr std::array<std::string_view, 7> status_names{"PASS",        "FAIL",    "XFAIL", "XPASS",
                                                       "UNSUPPORTED", "TIMEOUT", "ERROR"};
constexpr std::array<std::string_view, 4> severity_names{"call-site", "async", "object", "warning"};

template <typename Enum>
std::optional<Enum> find_named(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, to_lower(name), to_lower);
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<Enum>(found - names.begin()));
}

using ResultGroup = std::vector<const Result*>;

/// Groups the results whose names differ in `axis` only, in the order of their first members.
std::vector<ResultGroup> group_across(std::span<const Result> results, std::string Result::* axis) {
  std::map<std::vector<std::string_view>, std::size_t> indices;
  std::vector<ResultGroup> groups;
  for (const Result& result : results) {
    std::vector<std::string_view> key;
    for (const auto member :
         {&Result::scenario, &Result::target, &Result::engine, &Result::debugger, &Result::host}) {
      if (member != axis) {
        key.emplace_back(result.*member);
      }
    }
    const auto [place, is_new] = indices.emplace(key, groups.size());
    if (is_new) {
      groups.emplace_back();
    }
    groups[place->second].push_back(&result);
  }
  return groups;
}

bool has_finding_like(const Result& result, const Finding& wanted) {
  return std::ranges::any_of(result.findings, [&](const Finding& finding) {
    return finding.code == wanted.code && finding.function == wanted.function;
  });
}

bool is_right_among(const Result& result, const ResultGroup& group) {
  const auto is_shared = [&](const Finding& finding) {
    return std::ranges::all_of(
        group, [&](const Result* other) { return has_finding_like(*other, finding); });
  };
  return result.failures.empty() && result.status != Status::error &&
         result.status != Status::timeout && std::ranges::all_of(result.findings, is_shared);
}

bool is_misreading(const Finding& finding) { return finding.code == "debugger-misread"; }

/// The others are about the findings that a scenario declares, its runtime and its guest's end.
bool is_debuggers_answer(const Failure& failure) {
  return !failure.place.empty() && failure.what != "finding" && failure.what != "runtime";
}

std::string blame_among(const Result& result, const ResultGroup& group) {
  const bool misreads = std::ranges::any_of(result.findings, is_misreading);
  if (!misreads && std::ranges::none_of(result.failures, is_debuggers_answer)) {
    return "";
  }
  const std::string name = debugger_title(result);
  const auto fault = std::ranges::find_if(result.findings, [](const Finding& finding) {
    return finding.severity != Severity::warning && !is_misreading(finding);
  });
  if (fault != result.findings.end()) {
    return fmt::format("The debug information is wrong ({}), so {} may not be at fault.",
                       fault->code, name);
  }
  if (misreads) {
    return fmt::format("The fault is {0}'s: the table matches execution, and {0} misreads it.",
                       name);
  }
  const auto right = std::ranges::find_if(group, [&](const Result* other) {
    return other->status == Status::pass && other->debugger != "none";
  });
  if (right != group.end()) {
    return fmt::format("The fault is {}'s: {} met the scenario with the same program, and nothing "
                       "was found wrong in its debug information.",
                       name, debugger_title(**right));
  }
  return fmt::format("Nothing was found wrong in the debug information, and no other debugger met "
                     "the scenario here, so the fault is {}'s or the scenario's.",
                     name);
}

} // namespace

std::string debugger_title(const Result& result) {
  std::string title = result.debugger;
  std::ranges::transform(title, title.begin(), [](unsigned char letter) {
    return static_cast<char>(std::toupper(letter));
  });
  return title;
}

std::string_view status_name(Status status) {
  return status_names.at(static_cast<std::size_t>(status));
}

std::optional<Status> find_status(std::string_view name) {
  return find_named<Status>(status_names, name);
}

std::string_view severity_name(Severity severity) {
  return severity_names.at(static_cast<std::size_t>(severity));
}

std::optional<Severity> find_severity(std::string_view name) {
  return find_named<Severity>(severity_names, name);
}

bool has_checked_code(const Result& result) {
  const Shares& shares = result.shares;
  const auto has_suggestion = [](const FunctionReport& function) {
    return !function.suggestion.empty();
  };
  return result.instructions_checked != 0 &&
         (shares.proved + shares.wrong != 0 || shares.unchecked.empty() ||
          std::ranges::any_of(result.functions, has_suggestion));
}

bool fails_run(Status status) {
  return status != Status::pass && status != Status::xfail && status != Status::unsupported;
}

int exit_status_of(std::span<const Result> results, bool strict) {
  const auto any_is = [&](Status status) {
    return std::ranges::find(results, status, &Result::status) != results.end();
  };
  if (any_is(Status::error)) {
    return exit_status::trouble;
  }
  if (std::ranges::any_of(results, fails_run, &Result::status) ||
      (strict && any_is(Status::unsupported))) {
    return exit_status::failed;
  }
  return any_is(Status::pass) || any_is(Status::xfail) ? exit_status::held
                                                       : exit_status::nothing_checked;
}

std::string cell_name(const Result& result) {
  std::vector<std::string> parts{result.scenario, result.target, result.engine, result.debugger,
                                 result.host.empty() ? "" : "on " + result.host};
  std::erase(parts, "");
  return join(parts, " ");
}

std::string headline(const Result& result) {
  if (!result.reason.empty()) {
    return result.reason;
  }
  if (!result.failures.empty()) {
    return result.failures.front().what;
  }
  const auto severity = [](const Finding& finding) {
    return finding.expected ? Severity::warning : finding.severity;
  };
  const auto worst = std::ranges::min_element(result.findings, {}, severity);
  return worst == result.findings.end() || severity(*worst) == Severity::warning ? ""
                                                                                 : worst->message;
}

std::vector<Disagreement> debugger_disagreements(std::span<const Result> results) {
  std::vector<Disagreement> disagreements;
  for (ResultGroup& group : group_across(results, &Result::debugger)) {
    std::erase_if(group, [](const Result* result) {
      return result->status == Status::unsupported || result->debugger == "none";
    });
    ResultGroup right = group;
    std::erase_if(right, [&](const Result* result) { return !is_right_among(*result, group); });
    const auto fails_like_first = [&](const Result* result) {
      return std::ranges::equal(result->failures, group.front()->failures, {}, &Failure::found,
                                &Failure::found);
    };
    const bool differ =
        right.empty() ? !std::ranges::all_of(group, fails_like_first) : right.size() < group.size();
    if (differ) {
      disagreements.push_back({group, right, std::ranges::any_of(group, [](const Result* result) {
                                 return std::ranges::any_of(result->findings, is_misreading);
                               })});
    }
  }
  return disagreements;
}

std::vector<std::string> blame_for_failures(std::span<const Result> results) {
  std::vector<std::string> sentences(results.size());
  for (const ResultGroup& group : group_across(results, &Result::debugger)) {
    for (const Result* result : group) {
      sentences[static_cast<std::size_t>(result - results.data())] = blame_among(*result, group);
    }
  }
  return sentences;
}

std::vector<Disagreement> host_disagreements(std::span<const Result> results) {
  std::vector<Disagreement> disagreements;
  for (const ResultGroup& group : group_across(results, &Result::host)) {
    if (std::ranges::any_of(group, [&](const Result* result) {
          return result->status != group.front()->status && result->host != group.front()->host;
        })) {
      disagreements.push_back({.results = group});
    }
  }
  return disagreements;
}

} // namespace jitrig
