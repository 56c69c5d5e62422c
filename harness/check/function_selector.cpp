#include "harness/check/function_selector.hpp"

#include "harness/support/text.hpp"

#include <cxxabi.h>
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
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string full = demangled ? demangled.get() : name;
  return matches_glob(glob, full) || matches_glob(glob, full.substr(0, full.find('(')));
}

bool function_matches(const std::string& glob, const CodeFunction& function) {
  return name_matches(glob, function.name) ||
         std::ranges::any_of(function.aliases,
                             [&](const std::string& alias) { return name_matches(glob, alias); });
}

SlotMask slots_named(const Abi& abi, const PrivateConvention& convention) {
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

} // namespace

FunctionSelector::FunctionSelector(const Abi& abi, const CheckOptions& options)
    : functions_(options.functions), modules_(options.modules) {
  if (functions_.empty() && !modules_.empty()) {
    functions_ = {"*"};
  }
  for (const PrivateConvention& convention : options.conventions) {
    conventions_.emplace_back(convention.functions, slots_named(abi, convention));
  }
}

bool FunctionSelector::may_select_from(const Module& module) const {
  if (!selects_by_name()) {
    return module.registered;
  }
  return modules_.empty() || std::ranges::any_of(modules_, [&](const std::string& glob) {
           return matches_glob(glob, module.name);
         });
}

bool FunctionSelector::selects(const CodeFunction& function) const {
  if (!may_select_from(*function.module)) {
    return false;
  }
  bool is_selected = !selects_by_name();
  for (const std::string& glob : functions_) {
    if (function_matches(glob, function)) {
      matched_.insert(glob);
      is_selected = true;
    }
  }
  return is_selected;
}

std::optional<SlotMask> FunctionSelector::preserved(const CodeFunction& function) const {
  for (const auto& [glob, slots] : conventions_) {
    if (function_matches(glob, function)) {
      return slots;
    }
  }
  return std::nullopt;
}

SlotMask FunctionSelector::all_preserved() const {
  SlotMask all = 0;
  for (const auto& [glob, slots] : conventions_) {
    all |= slots;
  }
  return all;
}

std::vector<std::string> FunctionSelector::unmatched() const {
  std::vector<std::string> globs;
  std::ranges::copy_if(functions_, std::back_inserter(globs),
                       [&](const std::string& glob) { return !matched_.contains(glob); });
  return globs;
}

} // namespace jitrig
