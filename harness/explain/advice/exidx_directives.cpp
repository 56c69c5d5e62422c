#include "harness/explain/advice/directives.hpp"

#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <map>

namespace jitrig {

std::optional<std::vector<std::string>> exidx_directives(const Abi& abi, const Row& row) {
  std::map<std::int64_t, const Register*, std::greater<>> by_slot;
  for (const RegisterRule& rule : row.rules) {
    if (rule.kind != RegisterRule::Kind::offset || abi.slot_of(rule.reg) == no_slot) {
      return std::nullopt;
    }
    by_slot[rule.value] = &abi.registers[abi.slot_of(rule.reg)];
  }
  std::vector<std::string> directives;
  std::int64_t depth = 0; // Below the CFA.
  const auto pad_to = [&](std::int64_t wanted) {
    if (wanted != depth) {
      directives.push_back(fmt::format(".pad #{}", wanted - depth));
    }
    depth = wanted;
  };
  for (auto next = by_slot.begin(); next != by_slot.end();) {
    const bool is_floating = next->second->kind == RegisterClass::floating;
    pad_to(-next->first - next->second->size);
    // One push has the lower registers at the lower addresses, and floating ones with no gap.
    std::vector<std::string> names;
    const Register* above = nullptr;
    for (; next != by_slot.end() && -next->first == depth + next->second->size; ++next) {
      const Register& reg = *next->second;
      if (above != nullptr && (reg.kind != above->kind || reg.dwarf > above->dwarf ||
                               (is_floating && reg.dwarf + 1 != above->dwarf))) {
        break;
      }
      names.insert(names.begin(), reg.name);
      depth += reg.size;
      above = &reg;
    }
    directives.push_back(fmt::format(".{}save {{{}}}", is_floating ? "v" : "", join(names, ", ")));
  }
  if (row.cfa.reg == abi.stack_pointer) {
    pad_to(row.cfa.offset);
  } else {
    directives.push_back(
        fmt::format(".setfp {}, sp, #{}", abi.register_name(row.cfa.reg), depth - row.cfa.offset));
  }
  return row.cfa.expression.empty() ? std::optional(directives) : std::nullopt;
}

} // namespace jitrig
