#include "harness/explain/audit/learnt_conventions.hpp"

#include "harness/explain/conventions.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {
namespace {

/// A few private helpers, or swapcontext, make no convention for a whole library.
bool is_common(std::size_t clobbering, std::size_t functions) {
  constexpr std::size_t one_in = 100;
  return clobbering != 0 && clobbering * one_in >= functions;
}

/// Where nearly all leave a register changed, one that does not has reloaded an argument.
bool is_the_rule(std::size_t clobbering, std::size_t restoring) {
  constexpr std::size_t fewest = 10;
  constexpr std::size_t odds = 4;
  return clobbering >= fewest && clobbering >= odds * restoring;
}

} // namespace

void LearntConventions::learn(const FunctionSymbol& function, RegisterHabits habits) {
  unsorted_.push_back({function, habits});
}

SlotMask LearntConventions::excuse(Address function, RegisterHabits habits, SlotMask unruled) {
  for (const Witness& witness : std::exchange(unsorted_, {})) {
    Convention& convention = by_producer_[producers_.at(witness.function.range.begin)];
    ++convention.functions;
    for_each_slot(witness.habits.clobbered, [&](Slot slot) { ++convention.clobbering[slot]; });
    for_each_slot(witness.habits.restored, [&](Slot slot) { ++convention.restoring[slot]; });
    if (witness.habits.clobbered != 0) {
      convention.clobberers.push_back(witness);
    }
  }
  Convention& convention = by_producer_[producers_.at(function)];
  SlotMask excused = 0;
  for_each_slot(unruled, [&](Slot slot) {
    const std::size_t clobbering = convention.clobbering[slot];
    const bool is_excused = is_common(clobbering, convention.functions) &&
                            ((habits.restored & slot_bit(slot)) == 0 ||
                             is_the_rule(clobbering, convention.restoring[slot]));
    excused |= is_excused ? slot_bit(slot) : 0;
  });
  convention.excused |= excused;
  return excused;
}

std::vector<Finding> LearntConventions::warnings() const {
  std::vector<Finding> findings;
  for (const auto& [producer, convention] : by_producer_) {
    std::vector<std::string> names;
    for (const Witness& witness : convention.clobberers) {
      if ((witness.habits.clobbered & convention.excused) != 0) {
        names.push_back(assembly::title_of(witness.function));
      }
    }
    if (names.empty()) {
      continue;
    }
    Finding& finding = findings.emplace_back(Finding{
        .code = std::string(register_not_preserved),
        .severity = Severity::warning,
        .function = names.front(),
        .message =
            fmt::format("code from {} does not preserve {}, which the ABI asks of a callee; "
                        "the returns of {} show that",
                        producer, name_registers(abi_, convention.excused), join_first(names, 3)),
        .is_static = true,
        .producer = producer,
        .mechanism = "it has a convention of its own, so no rule is demanded"});
    for_each_slot(convention.excused,
                  [&](Slot slot) { finding.registers.push_back(abi_.registers[slot].name); });
  }
  return findings;
}

} // namespace jitrig
