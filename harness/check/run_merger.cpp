#include "harness/check/run_merger.hpp"

#include "harness/check/idle_functions.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/report/verdict.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

using Offsets = std::vector<std::uint64_t>;

void unite(Offsets& into, const Offsets& more) {
  Offsets all;
  std::ranges::set_union(into, more, std::back_inserter(all));
  into = std::move(all);
}

void take_out(Offsets& from, const Offsets& unwanted) {
  std::erase_if(from,
                [&](std::uint64_t offset) { return std::ranges::binary_search(unwanted, offset); });
}

void merge_function(FunctionReport& into, FunctionReport more) {
  if (!has_run(into)) {
    into = std::move(more);
    return;
  }
  if (!has_run(more)) {
    return;
  }
  into.instructions += std::erase_if(into.unchecked_offsets, [&](std::uint64_t offset) {
    return !std::ranges::binary_search(more.unchecked_offsets, offset);
  });
  into.unlisted_bytes = std::min(into.unlisted_bytes, more.unlisted_bytes);
  into.never_ran.reset();
  unite(into.wrong_offsets, more.wrong_offsets);
  unite(into.proved_offsets, more.proved_offsets);
  unite(into.unproved_offsets, more.unproved_offsets);
}

} // namespace

void RunMerger::add(Result run) {
  const bool is_troubled = run.status == Status::error || run.status == Status::timeout;
  is_whole_ &= !is_troubled && (!run.program || run.program->signal.empty()) &&
               std::ranges::count(run.findings, program_failed, &Finding::code) == 0;
  if (is_troubled) {
    troubled_.push_back({.scenario = run.scenario,
                         .target = run.target,
                         .engine = run.engine,
                         .debugger = run.debugger,
                         .status = run.status,
                         .reason = run.reason});
  }
  TargetRuns& runs = targets_[run.target];
  Result& sum = runs.sum;
  sum.target = run.target;
  sum.engine = run.engine;
  sum.debugger = run.debugger;
  sum.cpu = run.cpu;
  sum.reason = run.status == Status::unsupported ? run.reason : sum.reason;
  sum.rerun = runs.findings.empty() ? run.rerun : sum.rerun; // The first that found anything.
  sum.instructions_checked += run.instructions_checked;
  sum.seconds += run.seconds;
  for (const UncheckedShare& share : run.shares.unchecked) {
    if (share.reason == never_published || share.reason == is_a_stub) {
      sum.shares.add_unchecked(share.reason, share.instructions); // No function lists these.
    }
  }
  std::map<FunctionKey, std::size_t> repeats;
  for (FunctionReport& function : run.functions) {
    FunctionKey key{function.name, function.size};
    key.repeat = repeats[key]++;
    merge_function(runs.functions[key], std::move(function));
  }
  for (const Finding& finding : run.findings) {
    Finding& known = runs.findings
                         .try_emplace({finding.producer, finding.function, finding.code,
                                       finding.message, finding.severity},
                                      finding)
                         .first->second;
    unite(known.offsets, finding.offsets);
    known.repeats = std::max(known.repeats, finding.repeats);
  }
  std::ranges::copy_if(run.unchecked, std::inserter(runs.unchecked, runs.unchecked.end()),
                       std::not_fn(is_about_idle_functions));
  for (UncheckedNames& listed : run.unchecked_names) {
    if (!is_about_idle_functions(listed.sentence) &&
        std::ranges::count(sum.unchecked_names, listed.sentence, &UncheckedNames::sentence) == 0) {
      sum.unchecked_names.push_back(std::move(listed));
    }
  }
  runs.confirmed.insert(run.confirmed.begin(), run.confirmed.end());
}

Result RunMerger::close(TargetRuns& runs) const {
  Result result = std::move(runs.sum);
  result.scenario = name_;
  std::vector<std::string> idle;
  for (auto& [key, function] : runs.functions) {
    take_out(function.proved_offsets, function.wrong_offsets);
    take_out(function.unproved_offsets, function.wrong_offsets);
    take_out(function.unproved_offsets, function.proved_offsets);
    result.shares.proved += std::exchange(function.proved_offsets, {}).size();
    result.shares.wrong += std::exchange(function.wrong_offsets, {}).size();
    result.shares.add_unchecked("no run proved it",
                                std::exchange(function.unproved_offsets, {}).size());
    if (!has_run(function) && function.published != origin_names(origin_bit(Origin::unpublished))) {
      idle.push_back(function.name);
    }
    result.functions.push_back(std::move(function));
  }
  for (auto& [key, finding] : runs.findings) {
    result.findings.push_back(std::move(finding));
  }
  note_idle_functions(std::move(idle), result);
  result.unchecked.insert(result.unchecked.end(), runs.unchecked.begin(), runs.unchecked.end());
  result.confirmed.assign(runs.confirmed.begin(), runs.confirmed.end());
  result.status = has_checked_code(result) ? Status::pass : Status::unsupported;
  result.reason = result.status == Status::pass ? "" : result.reason;
  return result;
}

std::vector<Result> RunMerger::finish() {
  std::vector<Result> results;
  for (auto& [target, runs] : targets_) {
    results.push_back(close(runs));
  }
  // As in one run, a helper for another CPU that had nothing to check needs no result.
  const auto is_empty = [](const Result& result) {
    return result.status == Status::unsupported && result.findings.empty() &&
           result.functions.empty() && result.shares.unchecked.empty();
  };
  if (!std::ranges::all_of(results, is_empty)) {
    std::erase_if(results, is_empty);
  }
  std::ranges::move(troubled_, std::back_inserter(results));
  return results;
}

} // namespace jitrig
