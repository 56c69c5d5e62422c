#include "emitters/guest/workshop.hpp"

#include <fmt/format.h>

#include <utility>

namespace jitrig::guest {

Unit& Workshop::add_unit(Unit unit) {
  if (units_by_name_.contains(unit.name)) {
    throw ProgramError({.function = unit.name},
                       fmt::format("the guest already has a function '{}'", unit.name));
  }
  Unit& added = units.emplace_back(std::move(unit));
  units_by_name_[added.name] = &added;
  return added;
}

Unit* Workshop::find_unit(std::string_view name) {
  const auto found = units_by_name_.find(name);
  return found == units_by_name_.end() ? nullptr : found->second;
}

Bundle& Workshop::add_bundle(Object object) {
  if (bundles_by_name_.contains(object.name)) {
    throw ProgramError({.function = object.name, .object = object.name},
                       fmt::format("two objects would be named '{}'", object.name));
  }
  Bundle& added = bundles.emplace_back(Bundle{.object = std::move(object)});
  added.built.name = added.object.name;
  bundles_by_name_[added.object.name] = &added;
  return added;
}

Bundle* Workshop::find_bundle(std::string_view name) {
  const auto found = bundles_by_name_.find(name);
  return found == bundles_by_name_.end() ? nullptr : found->second;
}

void Workshop::declare(const std::string& name) {
  if (!symbols_.emplace(name, placeholder()).second) {
    throw ProgramError({.function = name},
                       fmt::format("the guest already has a function '{}'", name));
  }
}

void Workshop::define(const std::string& name, Address address) {
  unsettled |= std::exchange(symbols_.at(name), address) != address;
}

Address Workshop::address_of(std::string_view name) const {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) {
    throw std::invalid_argument(fmt::format("there is no function '{}'", name));
  }
  return found->second;
}

void Workshop::set_mark(const std::string& name, Address address) {
  unsettled |= std::exchange(marks_[name], address) != address;
}

Address Workshop::mark(const std::string& name) const {
  const auto found = marks_.find(name);
  return found == marks_.end() ? placeholder() : found->second;
}

std::vector<emit::Function> described_functions(const Unit& unit) {
  std::vector<emit::Function> described;
  for (BuiltFunction function : unit.output.functions) {
    if (unit.source != nullptr && unit.source->edit) {
      try {
        unit.source->edit(function);
      } catch (const std::invalid_argument& error) {
        throw ProgramError({.function = unit.name}, error.what());
      }
    }
    described.push_back(std::move(static_cast<emit::Function&>(function)));
  }
  return described;
}

} // namespace jitrig::guest
