#include "harness/check/baseline.hpp"

#include "harness/check/baseline_file.hpp"
#include "harness/report/lasting_text.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/files.hpp"
#include "harness/support/text.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace jitrig {
namespace {

/// Tells which faults are known by their cause, since the functions that show them vary from run to
/// run. Any other is known by its function's name, so that one more function with it is news.
class VaryingFaults {
public:
  VaryingFaults(const Result& result, Reach reach)
      : reach_(reach), is_of_a_run_(!result.engine.empty()) {
    for (const Finding& finding : result.findings) {
      faulty_[key_of(finding)].insert(finding.function);
      if (follows_switch(finding)) {
        switching_[key_of(finding)].insert(finding.function);
      }
    }
    for (const FunctionReport& function : result.functions) {
      checked_[function.producer] += function.instructions != 0 ? 1 : 0;
    }
  }

  bool has(const Finding& finding) {
    if (!is_of_a_run_) { // Reading a file finds the same each time.
      return false;
    }
    return finding.is_generated ? !is_one_of_a_handful(finding)
                                : is_its_compilers(finding) || is_its_schedulers(finding);
  }

private:
  /// A JIT that made only these, under names that last, leaves no variation to make room for.
  bool is_one_of_a_handful(const Finding& finding) {
    constexpr std::size_t handful = 5;
    return !reach_.is_narrowed && checked_[finding.producer] <= handful &&
           without_numbering(finding.function) == finding.function;
  }

  /// As Go's lack of rules for rbp is.
  bool is_its_compilers(const Finding& finding) {
    constexpr std::size_t fewest = 20;
    const std::size_t faulty = faulty_[key_of(finding)].size();
    return !finding.producer.empty() && faulty >= fewest && 2 * faulty > checked_[finding.producer];
  }

  /// Which of a runtime's functions leave their stack depends on timing.
  bool is_its_schedulers(const Finding& finding) {
    constexpr std::size_t fewest = 3;
    return !finding.producer.empty() && follows_switch(finding) &&
           switching_[key_of(finding)].size() >= fewest;
  }

  static bool follows_switch(const Finding& finding) {
    return finding.pattern == "set sp" && finding.severity == Severity::call_site;
  }

  static std::string key_of(const Finding& finding) {
    return finding.producer + ' ' + finding.code;
  }

  Reach reach_;
  bool is_of_a_run_;
  std::map<std::string, std::set<std::string_view>> faulty_;
  std::map<std::string, std::set<std::string_view>> switching_;
  std::map<std::string_view, std::size_t> checked_;
};

// A survey has as many results as its baseline has faults, so these two find the few that concern
// each other without trying every pair.

class ResultsByFile {
public:
  explicit ResultsByFile(std::span<const Result> results) {
    for (const Result& result : results) {
      by_file_[""].push_back(&result);
      if (const std::string file = KnownFault::file_of(result); !file.empty()) {
        by_file_[file].push_back(&result);
      }
    }
  }

  std::vector<const Result*> concerned_by(const KnownFault& fault) const {
    const auto found = by_file_.find(fault.only_file());
    std::vector<const Result*> results =
        found != by_file_.end() ? found->second : std::vector<const Result*>();
    std::erase_if(results, [&](const Result* result) { return !fault.concerns(*result); });
    return results;
  }

private:
  std::map<std::string, std::vector<const Result*>> by_file_;
};

class FaultsByFile {
public:
  /// Faults may be added to the list later.
  explicit FaultsByFile(const std::vector<KnownFault>& faults) : faults_(faults) {}

  /// Their places in the list, in order.
  std::vector<std::size_t> concerning(const Result& result) {
    for (; indexed_ < faults_.size(); ++indexed_) {
      by_file_[faults_[indexed_].only_file()].push_back(indexed_);
    }
    std::vector<std::size_t> places;
    std::ranges::set_union(by_file_[""], by_file_[KnownFault::file_of(result)],
                           std::back_inserter(places));
    std::erase_if(places, [&](std::size_t place) { return !faults_[place].concerns(result); });
    return places;
  }

private:
  const std::vector<KnownFault>& faults_;
  std::size_t indexed_ = 0;
  std::map<std::string, std::vector<std::size_t>> by_file_;
};

std::uint64_t widest_spread(const KnownFault& fault, const ResultsByFile& results) {
  std::uint64_t widest = 0;
  for (const Result* result : results.concerned_by(fault)) {
    widest = std::max(widest, fault.spread_in(*result));
  }
  return widest;
}

bool is_absent(const KnownFault& fault, const ResultsByFile& results) {
  return !results.concerned_by(fault).empty() && widest_spread(fault, results) == 0;
}

bool is_mended(const KnownFault& fault, const ResultsByFile& results, Reach reach) {
  return is_absent(fault, results) &&
         std::ranges::any_of(results.concerned_by(fault), [&](const Result* result) {
           return fault.was_checked_by(*result, reach);
         });
}

/// In the words of the first finding that it covers.
Change change_of(Change::Kind kind, const KnownFault& fault, const ResultsByFile& results) {
  Change change{kind, fault.target, fault.code, fault.severity, fault.place()};
  for (const Result* result : results.concerned_by(fault)) {
    const auto finding = std::ranges::find_if(
        result->findings, [&](const Finding& each) { return fault.covers(each); });
    if (finding != result->findings.end()) {
      change.example = demangled(finding->function);
      change.message = finding->message;
      break;
    }
  }
  return change;
}

/// A cell may also fail with no finding to show for it, as by a time-out.
void compare_statuses(std::span<const Result> before, std::span<const Result> after,
                      std::vector<Change>& changes) {
  const auto add_unshared = [&](Change::Kind kind, std::span<const Result> results,
                                std::span<const Result> others) {
    const auto trouble_of = [](const Result& result) {
      const auto failed = std::ranges::find(result.findings, program_failed, &Finding::code);
      return failed != result.findings.end() ? failed->message
             : result.status != Status::pass && (!result.reason.empty() || !result.failures.empty())
                 ? headline(result)
                 : "";
    };
    for (const Result& result : results) {
      const std::string trouble = trouble_of(result);
      const auto other =
          trouble.empty() ? others.end() : std::ranges::find(others, cell_name(result), cell_name);
      const bool is_news = other != others.end()
                               ? trouble_of(*other).empty()
                               : kind == Change::Kind::added && fails_run(result.status);
      if (!trouble.empty() && is_news) {
        changes.push_back({kind, result.target, std::string(status_name(result.status)),
                           Severity::object, "in " + cell_name(result), "", trouble});
      }
    }
  };
  add_unshared(Change::Kind::added, after, before);
  add_unshared(Change::Kind::mended, before, after);
}

} // namespace

Baseline Baseline::load(const std::filesystem::path& path) {
  Baseline baseline;
  baseline.faults_ = read_baseline(path);
  return baseline;
}

Baseline Baseline::load_if_any(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_blank =
      !std::filesystem::exists(path, ignored) || std::filesystem::is_empty(path, ignored);
  return is_blank && !std::filesystem::is_directory(path, ignored) ? Baseline() : load(path);
}

void Baseline::apply(std::span<Result> results) const {
  FaultsByFile faults(faults_);
  for (Result& result : results) {
    for (const std::size_t place : faults.concerning(result)) {
      const KnownFault& fault = faults_[place];
      const std::uint64_t spread = fault.is_by_cause() ? fault.spread_in(result) : 0;
      for (Finding& finding : result.findings) {
        if (!fault.covers(finding)) {
          continue;
        }
        if (spread <= fault.max_spread()) {
          finding.expected = true;
        } else {
          finding.advice = fmt::format(
              "this has spread: the baseline has it in {} and allows {}, but it is now in {}. Mend "
              "it, or accept that with --update-baseline",
              counted(fault.functions, "function"), fault.max_spread(), spread);
        }
      }
    }
  }
}

std::string Baseline::describe_stale(std::span<const Result> results, Reach reach) const {
  std::string lines;
  std::size_t count = 0;
  const ResultsByFile by_file(results);
  for (const KnownFault& fault : faults_) {
    if (is_mended(fault, by_file, reach)) {
      lines += "baseline: stale " + fault.describe() + '\n';
      ++count;
    }
  }
  return count == 0 ? ""
                    : fmt::format("{}{} of the baseline did not recur; --update-baseline drops "
                                  "them.\n",
                                  lines, counted(count, "finding"));
}

void Baseline::add(std::span<const Result> results, Reach reach) {
  FaultsByFile faults(faults_);
  for (const Result& result : results) {
    VaryingFaults varying(result, reach);
    std::vector<std::size_t> places = faults.concerning(result);
    auto known = places | std::views::transform(
                              [&](std::size_t place) -> KnownFault& { return faults_[place]; });
    // What execution proves names a cause better than what reading finds.
    for (const bool is_static : {false, true}) {
      for (const Finding& finding : result.findings) {
        if (finding.is_static != is_static || finding.code == program_failed ||
            std::ranges::any_of(known,
                                [&](const KnownFault& fault) { return fault.covers(finding); })) {
          continue;
        }
        const auto same_bug = std::ranges::find_if(
            known, [&](const KnownFault& fault) { return fault.is_same_bug(finding); });
        if (same_bug != known.end()) {
          (*same_bug).widen_to(finding);
        } else {
          places.push_back(faults_.size());
          faults_.push_back(varying.has(finding) ? KnownFault::by_cause(result, finding)
                                                 : KnownFault::by_name(result, finding));
        }
      }
    }
    for (KnownFault& fault : known) {
      if (const std::uint64_t spread = fault.is_by_cause() ? fault.spread_in(result) : 0;
          spread > fault.functions) {
        fault.functions = spread;
        fault.out_of = fault.checked_functions_in(result);
      }
    }
  }
}

std::string Baseline::update(const std::filesystem::path& path, std::span<const Result> results,
                             Reach reach) {
  // The folder is what is locked, since saving replaces the file.
  const std::filesystem::path folder = std::filesystem::absolute(past_links(path)).parent_path();
  const FileDescriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open() || flock(lock.get(), LOCK_EX) != 0) {
    throw_system_error(fmt::format("cannot update {}", path.string()));
  }
  Baseline baseline = load_if_any(path);
  const std::vector<KnownFault> before = baseline.faults_;
  baseline.add(results, reach);
  std::string changes;
  std::vector<KnownFault> kept;
  const ResultsByFile by_file(results);
  for (std::size_t index = 0; index < baseline.faults_.size(); ++index) {
    const KnownFault& fault = baseline.faults_[index];
    const bool is_dropped = is_mended(fault, by_file, reach);
    const std::string_view verb = index >= before.size()   ? "added"
                                  : is_dropped             ? "dropped"
                                  : fault != before[index] ? "widened"
                                  : is_absent(fault, by_file)
                                      ? "kept, since not all of its code was checked,"
                                      : "";
    changes += verb.empty() ? "" : fmt::format("baseline: {} {}\n", verb, fault.describe());
    if (!is_dropped) {
      kept.push_back(fault);
    }
  }
  std::ranges::stable_sort(kept, {}, [](const KnownFault& fault) {
    return std::tie(fault.target, fault.file, fault.producer, fault.function, fault.code,
                    fault.pattern, fault.message);
  });
  write_baseline(path, kept);
  return changes.empty() ? "baseline: unchanged\n" : changes;
}

std::vector<Change> Baseline::compare(std::span<const Result> before,
                                      std::span<const Result> after) {
  Baseline recorded;
  constexpr Reach unknown{.is_narrowed = true}; // A report does not say.
  recorded.add(before, unknown);
  Baseline both = recorded;
  both.add(after, unknown);
  std::vector<Change> changes;
  compare_statuses(before, after, changes);
  const ResultsByFile older(before);
  const ResultsByFile newer(after);
  for (std::size_t index = 0; index < both.faults_.size(); ++index) {
    const KnownFault& fault = both.faults_[index];
    const KnownFault* old = index < recorded.faults_.size() ? &recorded.faults_[index] : nullptr;
    std::optional<Change::Kind> kind;
    if (old == nullptr) {
      kind = Change::Kind::added;
    } else if (fault.functions > old->max_spread() || fault.registers != old->registers ||
               fault.severity != old->severity) {
      kind = Change::Kind::spreading;
    } else if (is_absent(fault, newer)) {
      kind = is_mended(fault, newer, {}) ? Change::Kind::mended : Change::Kind::unseen;
    }
    if (kind) {
      Change& change =
          changes.emplace_back(change_of(*kind, fault, is_absent(fault, newer) ? older : newer));
      change.functions_before = old != nullptr ? widest_spread(*old, older) : 0;
      change.functions_after = widest_spread(fault, newer);
    }
  }
  std::ranges::stable_sort(
      changes, {}, [](const Change& change) { return std::pair(change.kind, change.severity); });
  return changes;
}

} // namespace jitrig
