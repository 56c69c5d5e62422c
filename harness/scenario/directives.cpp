#include "harness/scenario/directives.hpp"

#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace jitrig::scenario {

namespace {

struct Directive {
  std::string_view name;
  /// A letter for each: `r` the register, `n` the value, `v` the value as a register, `b` bytes.
  std::string_view operands;
};

/// In the order of `FrameEvent::Kind`.
constexpr std::array<Directive, 18> directives{{
    {"def_cfa", "rn"},
    {"def_cfa_register", "r"},
    {"def_cfa_offset", "n"},
    {"def_cfa_expression", "b"},
    {"offset", "rn"},
    {"val_offset", "rn"},
    {"register", "rv"},
    {"expression", "rb"},
    {"val_expression", "rb"},
    {"restore", "r"},
    {"same_value", "r"},
    {"undefined", "r"},
    {"remember_state", ""},
    {"restore_state", ""},
    {"window_save", ""},
    {"negate_ra_state", ""},
    {"args_size", "n"},
    {"escape", "b"},
}};
static_assert(directives.size() == static_cast<std::size_t>(FrameEvent::Kind::escape) + 1);

std::int64_t directive_number(const Value& place, const std::string& word, std::int64_t lowest,
                              std::int64_t highest) {
  const std::optional<std::uint64_t> parsed = parse_word(word);
  const auto number = static_cast<std::int64_t>(parsed.value_or(0));
  if (!parsed || number < lowest || number > highest) {
    place.fail(fmt::format("'{}' is not a number from {} to {}", word, lowest, highest));
  }
  return number;
}

const Directive& find_directive(const Value& place, std::string_view name) {
  name.remove_prefix(name.starts_with(".cfi_") ? 5 : 0);
  const auto* found = std::ranges::find(directives, name, &Directive::name);
  if (found == directives.end()) {
    Names known;
    for (const Directive& each : directives) {
      known.emplace_back(each.name);
    }
    place.fail_unknown("directive", name, known);
  }
  return *found;
}

FrameEvent read_directive(const Value& value) {
  std::string text = to_lower(value.text());
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::string word;
  words >> word;
  const Directive& directive = find_directive(value, word);
  FrameEvent event{.kind = static_cast<FrameEvent::Kind>(&directive - directives.data())};
  for (const char operand : directive.operands) {
    if (!(words >> word)) {
      value.fail(fmt::format("'{}' lacks an operand", directive.name));
    }
    if (operand == 'r') {
      event.reg = value.dwarf_register(word);
    } else if (operand == 'v') {
      event.value = value.dwarf_register(word);
    } else if (operand == 'n') {
      event.value = directive_number(value, word, INT64_MIN, INT64_MAX);
    } else {
      do {
        event.expression.push_back(
            static_cast<std::uint8_t>(directive_number(value, word, 0, 255)));
      } while (words >> word);
    }
  }
  if (words >> word) {
    value.fail(fmt::format("'{}' is one operand too many for '{}'", word, directive.name));
  }
  return event;
}

/// The number, where the name would be read back as another register or as none.
std::string register_spelling(const Abi& abi, DwarfRegister reg) {
  std::string name = abi.register_name(reg);
  return abi.find_register(name) == reg ? name : std::to_string(reg);
}

} // namespace

std::vector<FrameEvent> read_directives(const Value& value) {
  std::vector<FrameEvent> events;
  for (const Value& element : value.elements()) {
    events.push_back(read_directive(element));
  }
  return events;
}

std::string directive_text(const Abi& abi, const FrameEvent& event) {
  const Directive& directive = directives.at(static_cast<std::size_t>(event.kind));
  Names operands;
  for (const char operand : directive.operands) {
    if (operand == 'r') {
      operands.push_back(register_spelling(abi, event.reg));
    } else if (operand == 'v') {
      operands.push_back(register_spelling(abi, static_cast<DwarfRegister>(event.value)));
    } else if (operand == 'n') {
      operands.push_back(std::to_string(event.value));
    } else {
      for (const std::uint8_t byte : event.expression) {
        operands.push_back(fmt::format("{:#04x}", byte));
      }
    }
  }
  return std::string(directive.name) + (operands.empty() ? "" : " ") + join(operands, ", ");
}

} // namespace jitrig::scenario
