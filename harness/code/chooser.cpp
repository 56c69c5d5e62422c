#include "harness/code/chooser.hpp"

#include "harness/code/publication.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// A C++ function answers to its symbol, to its full name, and to that without the parameters.
bool name_matches(const std::string& glob, const std::string& name) {
  if (matches_glob(glob, name)) {
    return true;
  }
  if (!name.starts_with("_Z")) {
    return false;
  }
  const std::string full = demangled(name);
  return matches_glob(glob, full) || matches_glob(glob, full.substr(0, full.find('(')));
}

} // namespace

bool function_matches(const std::string& glob, const CodeFunction& function) {
  // Without its debug file, it may have had no other name.
  const bool is_place = glob.find("+0x") != std::string::npos && function.unit &&
                        !function.unit->is_generated() &&
                        matches_glob(glob, function.unit->name_by_offset(function.range.begin));
  return is_place || name_matches(glob, function.name) ||
         std::ranges::any_of(function.aliases,
                             [&](const std::string& alias) { return name_matches(glob, alias); });
}

PrivateConvention parse_convention(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) {
    throw Error(fmt::format("--preserves takes GLOB=REGISTER,..., not \"{}\"", printable(text)));
  }
  PrivateConvention convention{.functions = text.substr(0, equals)};
  for (const std::string_view name : split(std::string_view(text).substr(equals + 1), ',')) {
    if (!trim(name).empty()) {
      convention.registers.emplace_back(trim(name));
    }
  }
  return convention;
}

SlotMask preserved_slots(const Abi& abi, const PrivateConvention& convention) {
  std::vector<std::string> choices;
  for_each_slot(abi.callee_saved_slots(),
                [&](Slot slot) { choices.push_back(abi.registers[slot].name); });
  SlotMask slots = 0;
  for (const std::string& name : convention.registers) {
    const std::optional<DwarfRegister> reg = abi.find_register(name);
    const SlotMask slot = reg && *reg != abi.stack_pointer ? slot_bit(abi.slot_of(*reg)) : 0;
    if (slot == 0) {
      throw Error(fmt::format(
          "--preserves: {} has no register \"{}\" that can be checked; the ABI preserves {}",
          abi.name, printable(name), join(choices, ",")));
    }
    slots |= slot;
  }
  return slots;
}

Chooser::Chooser(const Abi& abi, CodeChoice choice) : abi_(abi), choice_(std::move(choice)) {
  if (choice_.functions.empty() && !choice_.modules.empty()) {
    choice_.functions = {"*"};
  }
}

bool Chooser::chooses_module(const std::string& name) const {
  return choice_.modules.empty() ||
         std::ranges::any_of(choice_.modules,
                             [&](const std::string& glob) { return matches_glob(glob, name); });
}

bool Chooser::may_choose_from(const CodeUnit& unit) const {
  if (unit.is_system_library && choice_.leaves_out_system_libraries) {
    return false;
  }
  return chooses_by_name() ? chooses_module(unit.name) : unit.is_generated();
}

bool Chooser::may_choose_unnamed_code() const {
  return std::ranges::any_of(std::array{Origin::unpublished, Origin::perf_map, Origin::jitdump},
                             [&](Origin origin) { return chooses_module(unit_name(origin)); });
}

bool Chooser::chooses(const CodeFunction& function) const {
  return may_choose_from(*function.unit) &&
         (!chooses_by_name() ||
          std::ranges::any_of(choice_.functions, [&](const std::string& glob) {
            return function_matches(glob, function);
          }));
}

std::optional<SlotMask> Chooser::preserved(const CodeFunction& function) const {
  for (const PrivateConvention& convention : choice_.conventions) {
    if (function_matches(convention.functions, function)) {
      return preserved_slots(abi_, convention);
    }
  }
  return std::nullopt;
}

SlotMask Chooser::all_preserved() const {
  SlotMask all = 0;
  for (const PrivateConvention& convention : choice_.conventions) {
    for (const std::string& name : convention.registers) {
      const std::optional<DwarfRegister> reg = abi_.find_register(name);
      all |= reg && *reg != abi_.stack_pointer ? slot_bit(abi_.slot_of(*reg)) : 0;
    }
  }
  return all;
}

} // namespace jitrig
