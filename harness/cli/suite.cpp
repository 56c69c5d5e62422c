#include "harness/cli/suite.hpp"

#include "harness/cli/command.hpp"
#include "harness/cli/shard.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/error.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <regex.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <random>
#include <set>

namespace jitrig {
namespace {

/// A folder's own files come before those of its subfolders.
std::vector<std::filesystem::path> scenario_files(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) {
    return {path};
  }
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (to_lower(entry.path().extension().string()) == ".toml" && !is_hidden &&
        !entry.is_directory()) {
      files.push_back(entry.path());
    }
  }
  if (files.empty()) {
    throw Error(fmt::format("{} holds no .toml files", path.string()));
  }
  std::ranges::sort(files, {},
                    [](const auto& file) { return std::pair(file.parent_path(), file); });
  return files;
}

/// Reports tell cells apart by name, so scenarios that share one are named by their paths.
void make_names_unique(std::vector<Scenario>& scenarios) {
  std::map<std::string, std::size_t> uses;
  for (const Scenario& scenario : scenarios) {
    ++uses[scenario.name];
  }
  for (Scenario& scenario : scenarios) {
    if (uses[scenario.name] > 1) {
      scenario.name = scenario_argument(scenario);
    }
  }
}

class NameFilter {
public:
  explicit NameFilter(const std::string& pattern) {
    if (const int code = regcomp(&regex_, pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
      std::array<char, 128> cause{};
      regerror(code, &regex_, cause.data(), cause.size());
      throw Error(
          fmt::format("--filter: '{}' is not a regular expression: {}", pattern, cause.data()));
    }
  }
  NameFilter(const NameFilter&) = delete;
  NameFilter& operator=(const NameFilter&) = delete;
  ~NameFilter() { regfree(&regex_); }

  bool matches(const std::string& name) const {
    return regexec(&regex_, name.c_str(), 0, nullptr, 0) == 0;
  }

private:
  regex_t regex_{};
};

void keep_matching(std::vector<Cell>& cells, const std::list<NameFilter>& filters) {
  std::erase_if(cells, [&](const Cell& cell) {
    const std::string name = cell_name(empty_result(cell));
    return std::ranges::none_of(filters, [&](const auto& filter) { return filter.matches(name); });
  });
}

/// Scenarios get different cells, and each gets the same ones every time.
std::vector<Cell> sample_of(const std::vector<Cell>& cells, const std::string& name,
                            std::uint64_t count) {
  std::seed_seq seed(name.begin(), name.end());
  std::vector<Cell> kept;
  std::ranges::sample(cells, std::back_inserter(kept),
                      static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(count, cells.size())),
                      std::mt19937(seed));
  return kept;
}

DebuggerKind default_debugger(const Plan* plan) {
  if (plan == nullptr || plan->debuggers.empty() ||
      std::ranges::count(plan->debuggers, name_of(DebuggerKind::gdb)) != 0) {
    return DebuggerKind::gdb;
  }
  return find_debugger_kind(plan->debuggers.front()).value_or(DebuggerKind::gdb);
}

std::string single_spaced(std::string_view line) {
  std::string spaced(line);
  std::ranges::replace(spaced, '\t', ' ');
  const auto repeats =
      std::ranges::unique(spaced, [](char a, char b) { return a == ' ' && b == ' '; });
  spaced.erase(repeats.begin(), repeats.end());
  return spaced;
}

} // namespace

std::string scenario_argument(const Scenario& scenario) {
  return scenario.path.string() + (scenario.variant.empty() ? "" : ':' + scenario.variant);
}

std::vector<Scenario> load_suite(const std::vector<std::string>& arguments) {
  std::vector<std::filesystem::path> roots;
  std::ranges::transform(arguments, std::back_inserter(roots), locate_scenario);
  if (roots.empty()) {
    roots.push_back(bundled_scenarios());
  }
  std::vector<Scenario> scenarios;
  std::set<std::pair<std::filesystem::path, std::string>> seen;
  std::vector<std::string> mistakes;
  for (const auto& root : roots) {
    for (const auto& file : scenario_files(root)) {
      try {
        for (Scenario& scenario : load_scenarios(file)) {
          std::error_code ignored;
          const auto real = std::filesystem::weakly_canonical(scenario.path, ignored);
          if (seen.emplace(real, scenario.variant).second) {
            scenarios.push_back(std::move(scenario));
          }
        }
      } catch (const Error& error) {
        mistakes.emplace_back(error.what());
      }
    }
  }
  if (!mistakes.empty()) {
    throw Error(join(mistakes, "\n"));
  }
  make_names_unique(scenarios);
  return scenarios;
}

std::vector<Cell> select_cells(const std::vector<Scenario>& scenarios,
                               const SuiteSelection& selection) {
  const std::list<NameFilter> filters(selection.filters.begin(), selection.filters.end());
  std::vector<Cell> cells;
  for (const Scenario& scenario : scenarios) {
    std::vector<Cell> own;
    for (const Target* target : selection.cells.targets) {
      CellSelection one{{target}, selection.cells.engines, selection.cells.debuggers};
      if (one.debuggers.empty()) {
        one.debuggers = {default_debugger(scenario.plan_for(*target))};
      }
      std::ranges::copy(cells_of(scenario, one), std::back_inserter(own));
    }
    if (!filters.empty()) {
      keep_matching(own, filters);
    }
    std::ranges::copy(selection.sample == 0 ? own : sample_of(own, scenario.name, selection.sample),
                      std::back_inserter(cells));
  }
  keep_shard(cells, selection.shard);
  return cells;
}

AllowedGaps::AllowedGaps(const std::filesystem::path& file) : file_(file) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string text = read_text_file(file);
  if (text.starts_with(byte_order_mark)) {
    text.erase(0, byte_order_mark.size());
  }
  for (const std::string_view line : split(text, '\n')) {
    if (const std::string_view pattern = trim(line.substr(0, line.find('#'))); !pattern.empty()) {
      patterns_.push_back(single_spaced(pattern));
    }
  }
}

void AllowedGaps::enforce(Result& result) const {
  const std::string name = cell_name(result);
  if (result.status == Status::unsupported &&
      std::ranges::none_of(patterns_, [&](const auto& glob) { return matches_glob(glob, name); })) {
    result.status = Status::fail;
    result.reason =
        fmt::format("UNSUPPORTED, which {} does not allow: {}", file_.string(), result.reason);
  }
}

} // namespace jitrig
