#include "harness/report/summary.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/table.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"
#include "targets/abi.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace jitrig {
namespace {

constexpr std::array worst_first{Status::error, Status::fail, Status::timeout,    Status::xpass,
                                 Status::xfail, Status::pass, Status::unsupported};
constexpr std::size_t widest_mark = 5;
constexpr std::size_t shown_unchecked_notes = 12;

using StatusSet = std::set<Status>;

struct MatrixRow {
  std::string name{};
  std::map<std::string, StatusSet> by_target{};
};

std::vector<MatrixRow> matrix_rows(std::span<const Result> results) {
  std::vector<std::string> scenarios;
  std::map<std::string, std::map<std::string, MatrixRow>> by_scenario_and_host;
  for (const Result& result : results) {
    if (!by_scenario_and_host.contains(result.scenario)) {
      scenarios.push_back(result.scenario);
    }
    MatrixRow& row = by_scenario_and_host[result.scenario][result.host];
    row.name = result.host.empty() ? result.scenario : result.scenario + " on " + result.host;
    row.by_target[result.target].insert(result.status);
  }
  std::vector<MatrixRow> rows;
  for (const std::string& scenario : scenarios) {
    for (const auto& [host, row] : by_scenario_and_host[scenario]) {
      rows.push_back(row);
    }
  }
  return rows;
}

TableCell matrix_mark(const StatusSet& statuses) {
  const Status worst = *std::ranges::find_first_of(worst_first, statuses);
  if (worst == Status::unsupported) {
    return {"-", Tone::caution};
  }
  const bool is_partial = !fails_run(worst) && statuses.contains(Status::unsupported);
  return {std::string(status_name(worst)) + (is_partial ? "*" : ""), tone_of(worst)};
}

std::string format_band(const std::vector<MatrixRow>& rows, std::span<const std::string> targets,
                        const ConsoleStyle& style) {
  Table table{{{}}};
  for (const std::string& target : targets) {
    table[0].push_back({target, Tone::strong});
  }
  for (const MatrixRow& row : rows) {
    std::vector<TableCell> cells{{row.name}};
    bool has_any = false;
    for (const std::string& target : targets) {
      const auto found = row.by_target.find(target);
      has_any |= found != row.by_target.end();
      cells.push_back(found == row.by_target.end() ? TableCell{} : matrix_mark(found->second));
    }
    if (has_any) {
      table.push_back(cells);
    }
  }
  return format_table(table, style);
}

std::string format_sides(const Disagreement& disagreement, std::string Result::* axis,
                         const ConsoleStyle& style) {
  Result common{};
  for (const auto member :
       {&Result::scenario, &Result::target, &Result::engine, &Result::debugger, &Result::host}) {
    common.*member = member == axis ? "" : disagreement.results.front()->*member;
  }
  Table table;
  for (const Result* result : disagreement.results) {
    const bool is_right = std::ranges::count(disagreement.right, result) != 0;
    const std::string why = is_right ? std::string(disagreement.praise()) : headline(*result);
    table.push_back({{"  "},
                     {result->*axis},
                     {std::string(status_name(result->status)), tone_of(result->status)},
                     {why.substr(0, why.find('\n'))}});
  }
  return fmt::format("  {}\n{}", harmless_line(cell_name(common)), format_table(table, style));
}

} // namespace

std::vector<std::string> matrix_columns(std::span<const Result> results) {
  std::vector<std::string> targets;
  for (const Result& result : results) {
    if (std::ranges::find(targets, result.target) == targets.end()) {
      targets.push_back(result.target);
    }
  }
  std::ranges::sort(targets, {}, [](const std::string& name) {
    return std::pair(std::ranges::find(all_abis(), name, &Abi::name) - all_abis().begin(), name);
  });
  return targets;
}

std::string format_matrix(std::span<const Result> results, const ConsoleStyle& style) {
  const std::vector<MatrixRow> rows = matrix_rows(results);
  const std::vector<std::string> targets = matrix_columns(results);
  std::size_t name_width = 0;
  for (const MatrixRow& row : rows) {
    name_width = std::max(name_width, row.name.size());
  }
  std::string text;
  for (std::span<const std::string> rest = targets; !rest.empty();) {
    std::size_t count = 0;
    for (std::size_t width = name_width; count < rest.size(); ++count) {
      width += 2 + std::max(rest[count].size(), widest_mark);
      if (width > style.width && count != 0) {
        break;
      }
    }
    text += format_band(rows, rest.first(count), style) + '\n';
    rest = rest.subspan(count);
  }
  if (std::ranges::find(results, Status::unsupported, &Result::status) != results.end()) {
    text += style.paint(Tone::faint, "- UNSUPPORTED   * UNSUPPORTED on some engine or debugger") +
            "\n\n";
  }
  return text;
}

std::string format_disagreements(std::span<const Result> results, const ConsoleStyle& style) {
  std::string text;
  const auto section = [&](std::string_view title, const std::vector<Disagreement>& disagreements,
                           std::string Result::* axis) {
    if (disagreements.empty()) {
      return;
    }
    text += style.paint(Tone::strong, title) + '\n';
    for (const Disagreement& disagreement : disagreements) {
      text += format_sides(disagreement, axis, style);
    }
    text += '\n';
  };
  section("Where debuggers disagree", debugger_disagreements(results), &Result::debugger);
  section("Where hosts differ", host_disagreements(results), &Result::host);
  return text;
}

std::string format_unchecked(std::span<const Result> results) {
  std::map<std::string, std::size_t> counts;
  for (const Result& result : results) {
    if (fails_run(result.status)) {
      continue;
    }
    std::set<std::string> notes(result.unchecked.begin(), result.unchecked.end());
    if (std::ranges::any_of(result.functions, [](const FunctionReport& function) {
          return !function.unchecked_offsets.empty();
        })) {
      notes.insert("instructions that never ran");
    }
    for (const std::string& note : notes) {
      ++counts[note];
    }
  }
  std::vector<std::pair<std::string, std::size_t>> notes(counts.begin(), counts.end());
  std::ranges::sort(notes, [](const auto& one, const auto& other) {
    return std::tie(other.second, one.first) < std::tie(one.second, other.first);
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(notes.size(), shown_unchecked_notes); ++i) {
    text += fmt::format("unchecked in {}: {}\n", counted(notes[i].second, "cell"),
                        harmless_line(notes[i].first));
  }
  if (notes.size() > shown_unchecked_notes) {
    text += fmt::format("unchecked: {}, which --verbose shows\n",
                        counted(notes.size() - shown_unchecked_notes, "more thing"));
  }
  return text;
}

std::string format_totals(std::span<const Result> results, const ConsoleStyle& style) {
  std::map<Status, std::size_t> counts;
  std::uint64_t instructions = 0;
  for (const Result& result : results) {
    ++counts[result.status];
    instructions += result.instructions_checked;
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts) {
    parts.push_back(style.paint(tone_of(status), fmt::format("{} {}", count, status_name(status))));
  }
  std::string text = parts.empty() ? "no results" : join(parts, ", ");
  if (instructions != 0) {
    text += fmt::format("; {} checked", counted(instructions, "instruction"));
  }
  if (exit_status_of(results, false) == exit_status::nothing_checked) {
    text += "; nothing was checked";
  }
  return text + '\n';
}

} // namespace jitrig
