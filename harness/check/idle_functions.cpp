#include "harness/check/idle_functions.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Those that start at one address, by how they were published.
using IdleHere = std::map<Origin, std::vector<FunctionReport>>;

struct Start {
  const CodeUnit* unit = nullptr;
  Address address = 0;

  friend auto operator<=>(const Start&, const Start&) = default;
};

FunctionReport report_of(CodeFunction function) {
  return {.name = std::move(function.name),
          .start = function.range.begin,
          .size = function.range.size(),
          .is_generated = function.unit->is_generated(),
          .published = origin_names(origin_bit(function.unit->origin))};
}

} // namespace

void add_idle_functions(const Account& account, Result& result) {
  const Chooser& chooser = account.chooser();
  std::set<Start> ran;
  std::multiset<Address> ran_under_debuggers_name;
  for (const FunctionRecord* function : account.functions()) {
    ran.insert({function->unit.get(), function->range.begin});
    if (function->unit->origin == Origin::jit_interface &&
        (function->origins & origin_bit(Origin::registered_frames)) != 0) {
      ran_under_debuggers_name.insert(function->range.begin);
    }
  }
  std::vector<FunctionReport> idle;
  std::map<Address, IdleHere> generated;
  const auto add = [&](CodeFunction function) {
    const CodeUnit& unit = *function.unit;
    const auto twin = ran_under_debuggers_name.find(function.range.begin);
    if (!chooser.chooses(function) || ran.contains({&unit, function.range.begin})) {
      return;
    }
    if (unit.origin == Origin::registered_frames && twin != ran_under_debuggers_name.end()) {
      ran_under_debuggers_name.erase(twin);
      return;
    }
    (unit.is_generated() ? generated[function.range.begin][unit.origin] : idle)
        .push_back(report_of(std::move(function)));
  };
  for (const std::shared_ptr<CodeUnit>& unit : account.units()) {
    // A table with no rows only marks an arena, which would count as one large function.
    if (chooser.may_choose_from(*unit) && !unit->has_only_personality()) {
      std::ranges::for_each(unit->functions(), add);
    }
  }
  ran.clear(); // Many records share one unit, and these are known to be idle.
  std::ranges::for_each(account.named_in_records(true), add);
  // Code that is published in several ways counts once, but each function that reuses an address
  // counts.
  for (auto& [start, by_origin] : generated) {
    std::vector<FunctionReport>* most = nullptr;
    for (auto& [origin, functions] : by_origin) {
      most = most == nullptr || functions.size() >= most->size() ? &functions : most;
    }
    std::ranges::move(*most, std::back_inserter(idle));
  }
  std::ranges::stable_sort(idle, {}, &FunctionReport::start);
  if (!idle.empty()) {
    result.unchecked.push_back(fmt::format("{} never ran{}", counted(idle.size(), "function"),
                                           idle.size() == 1 ? ": " + idle.front().name : ""));
  }
  std::ranges::move(idle, std::back_inserter(result.functions));
}

} // namespace jitrig
