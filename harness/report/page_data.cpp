#include "harness/report/page_data.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/explanations.hpp"
#include "harness/report/json.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <set>

namespace jitrig {
namespace {

/// Text that is JSON already.
struct RawJson {
  std::string text{};
};

/// To a list that is still open.
template <typename T> void append_json(std::string& list, const T& value) {
  list += list.size() > 1 ? "," : "";
  if constexpr (std::is_same_v<T, RawJson>) {
    list += value.text;
  } else if constexpr (std::is_arithmetic_v<T>) {
    list += fmt::format("{}", value);
  } else {
    list += json_string(value);
  }
}

/// The fields of a record, in the order in which page/data.js names them.
RawJson json_row(const auto&... fields) {
  std::string text = "[";
  (append_json(text, fields), ...);
  return {std::move(text += ']')};
}

template <typename Describe = std::identity>
RawJson json_list(auto&& items, Describe describe = {}) {
  std::string text = "[";
  for (const auto& item : items) {
    append_json(text, describe(item));
  }
  return {std::move(text += ']')};
}

RawJson json_or_null(const auto& optional) {
  return {optional ? fmt::format("{}", *optional) : "null"};
}

std::string_view verdict_of(std::span<const Result> results, bool strict) {
  const int status = exit_status_of(results, strict);
  return status_name(status == exit_status::held      ? Status::pass
                     : status == exit_status::failed  ? Status::fail
                     : status == exit_status::trouble ? Status::error
                                                      : Status::unsupported);
}

RawJson shares_row(const Shares& shares) {
  return json_row(shares.proved, shares.wrong,
                  json_list(shares.unchecked, [](const UncheckedShare& share) {
                    return json_row(share.reason, share.instructions);
                  }));
}

RawJson result_row(const Result& result, const std::string& blame) {
  // A finding's message is in its own row.
  const std::string why = result.reason.empty() && result.failures.empty() ? "" : headline(result);
  return json_row(result.scenario, result.target, result.engine, result.debugger, result.host,
                  status_name(result.status), why.substr(0, why.find('\n')), blame, result.package,
                  result.rerun, result.instructions_checked, shares_row(result.shares),
                  result.failures.size(), result.functions.size());
}

RawJson finding_row(const Result& result, std::size_t number) {
  const Finding& finding = result.findings[number];
  const std::string name = demangled(finding.function);
  return json_row(
      number, name, name == finding.function ? "" : finding.function, finding.code, finding.message,
      RawJson{finding.offsets.empty() ? "null" : std::to_string(finding.offsets.front())},
      instructions_spoilt(finding));
}

RawJson cause_row(const CommonCause& cause, std::span<const Result> results, std::size_t per_site) {
  const Finding& example = cause.example(results);
  const auto site_row = [&](const CommonCause::Site& site) {
    return json_row(site.result, site.findings.size(), site.functions, site.instructions,
                    json_list(site.findings | std::views::take(per_site), [&](std::size_t number) {
                      return finding_row(results[site.result], number);
                    }));
  };
  return json_row(example.code, severity_name(example.severity), example.expected,
                  cause.mechanism.empty() ? example.message : cause.mechanism, cause.owner,
                  example.is_in_system_library, json_list(cause.readers), next_step(example),
                  json_list(cause.sites, site_row));
}

RawJson explanation_rows(std::span<const Result> results) {
  std::set<std::string_view> codes;
  for (const Result& result : results) {
    for (const Finding& finding : result.findings) {
      codes.insert(finding.code);
    }
  }
  std::vector<RawJson> rows;
  for (const std::string_view code : codes) {
    if (const std::optional<Explanation> entry = explain(code)) {
      rows.push_back(json_row(code, entry->summary, entry->example, entry->why, entry->mend));
    }
  }
  return json_list(rows);
}

RawJson disagreement_rows(std::span<const Result> results,
                          const std::vector<Disagreement>& disagreements) {
  const auto index_of = [&](const Result* result) { return result - results.data(); };
  return json_list(disagreements, [&](const Disagreement& one) {
    return json_row(json_list(one.results, index_of), json_list(one.right, index_of), one.praise());
  });
}

RawJson function_row(const FunctionReport& function) {
  constexpr std::size_t listed_offsets = 8;
  return json_row(demangled(function.name), fmt::format("{:#x}", function.start), function.size,
                  function.instructions, function.unchecked_offsets.size(),
                  json_or_null(function.never_ran),
                  json_list(function.unchecked_offsets | std::views::take(listed_offsets)),
                  function.suggestion);
}

} // namespace

std::size_t findings_per_site(const Overview& overview, std::size_t limit) {
  const auto fits = [&](std::size_t per_site) {
    std::size_t listed = 0;
    for (const CommonCause& cause : overview.causes) {
      for (const CommonCause::Site& site : cause.sites) {
        listed += std::min(site.findings.size(), per_site);
      }
    }
    return listed <= limit;
  };
  const auto larger = std::views::iota(std::size_t{2}, limit + 2);
  return 1 + static_cast<std::size_t>(std::ranges::partition_point(larger, fits) - larger.begin());
}

void write_page_index(const Overview& overview, bool strict, std::size_t per_site,
                      const ReportSink& sink) {
  const std::span<const Result> results = overview.results;
  const std::vector<std::string> blame = blame_for_failures(results);
  // The two long lists of a survey are never held whole.
  const auto write_list = [&](std::size_t count, auto row_at) {
    sink(",[");
    for (std::size_t at = 0; at < count; ++at) {
      sink((at == 0 ? "" : ",") + row_at(at).text);
    }
    sink("]");
  };
  std::string head = json_row(verdict_of(results, strict), shares_row(overview.shares),
                              json_or_null(overview.coverage), json_list(matrix_columns(results)))
                         .text;
  head.pop_back();
  sink(head);
  write_list(results.size(), [&](std::size_t at) { return result_row(results[at], blame[at]); });
  write_list(overview.causes.size(),
             [&](std::size_t at) { return cause_row(overview.causes[at], results, per_site); });
  sink(',' + json_row(explanation_rows(results),
                      disagreement_rows(results, debugger_disagreements(results)),
                      disagreement_rows(results, host_disagreements(results)))
                 .text.substr(1));
}

std::string PageDetail::key() const {
  return kind == Kind::finding ? fmt::format("{}.{}", result, finding)
                               : fmt::format("{}.{}", result, kind == Kind::result ? 'r' : 'f');
}

std::string PageDetail::json(std::span<const Result> results) const {
  constexpr std::array<std::string_view, 5> elsewhere{"findings", "functions", "scenario", "rerun",
                                                      "shares"};
  const Result& whole = results[result];
  if (kind == Kind::functions) {
    return json_list(whole.functions, function_row).text;
  }
  return gathered([&](const ReportSink& sink) {
    kind == Kind::result ? write_json(whole, sink, elsewhere)
                         : write_json(whole.findings[finding], sink);
  });
}

std::vector<PageDetail> page_details(const Overview& overview, std::size_t per_site) {
  // Each rank is a list, so that what is alike stays together and compresses well.
  enum Rank : std::uint8_t { example, failed_result, first_in_file, other_result, functions, rest };
  std::vector<std::vector<PageDetail>> ranks(rest + 1);
  for (std::size_t index = 0; index < overview.results.size(); ++index) {
    const Result& result = overview.results[index];
    ranks[fails_run(result.status) ? failed_result : other_result].push_back(
        {PageDetail::Kind::result, index});
    if (!result.functions.empty()) {
      ranks[functions].push_back({PageDetail::Kind::functions, index});
    }
  }
  for (const CommonCause& cause : overview.causes) {
    for (const CommonCause::Site& site : cause.sites) {
      for (std::size_t place = 0; place < std::min(site.findings.size(), per_site); ++place) {
        const std::size_t first = &site == cause.sites.data() ? example : first_in_file;
        const std::size_t rank = place == 0 ? first : rest + std::bit_width(place / 2);
        ranks.resize(std::max(ranks.size(), rank + 1));
        ranks[rank].push_back({PageDetail::Kind::finding, site.result, site.findings[place]});
      }
    }
  }
  std::vector<PageDetail> details;
  for (const std::vector<PageDetail>& rank : ranks) {
    details.insert(details.end(), rank.begin(), rank.end());
  }
  return details;
}

} // namespace jitrig
