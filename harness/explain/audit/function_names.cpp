#include "harness/explain/audit/function_names.hpp"

#include "harness/code/chooser.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {

bool names_function_at(const std::string& glob, const ObjectFile& object, Address address) {
  const FunctionSymbol* function = object.function_at(address);
  if (function == nullptr) {
    return (glob == "*" || glob.starts_with("0x")) &&
           matches_glob(glob, fmt::format("{:#x}", address));
  }
  const auto aliases =
      std::ranges::equal_range(object.functions(), function->range.begin, {},
                               [](const FunctionSymbol& alias) { return alias.range.begin; });
  return std::ranges::any_of(aliases, [&](const FunctionSymbol& alias) {
    return function_matches(glob, {.name = std::string(alias.name)});
  });
}

} // namespace jitrig
