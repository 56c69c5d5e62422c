#include "targets/text_forms.hpp"

#include <array>
#include <charconv>
#include <map>

namespace jitrig {
namespace {

/// Empty past the last.
std::string_view name_in_series(std::string_view names, std::uint32_t index) {
  for (; index != 0 && !names.empty(); --index) {
    names.remove_prefix(std::min(names.find(' '), names.size() - 1) + 1);
  }
  return names.substr(0, names.find(' '));
}

} // namespace

std::optional<std::string> spell_instruction(std::uint32_t word, std::span<const TextForm> forms,
                                             const std::function<OperandText(char)>& operand) {
  std::map<char, OperandText> known{{',', {", "}}, {'(', {"("}}, {')', {")"}}};
  for (const TextForm& form : forms) {
    std::uint32_t opcode = word;
    for (const char letter : form.operands) {
      if (!known.contains(letter)) {
        known[letter] = operand(letter);
      }
      opcode &= ~known[letter].bits;
    }
    const std::uint32_t distance = opcode - form.first;
    const std::uint32_t step = std::max(form.step, 1U);
    const std::string_view name =
        distance % step == 0 ? name_in_series(form.names, distance / step) : "";
    if (name.empty() || name == "-") {
      continue;
    }
    std::string operands;
    for (const char letter : form.operands) {
      operands += known[letter].text;
    }
    return std::string(name) + (operands.empty() ? "" : " ") + operands;
  }
  return std::nullopt;
}

std::string hex_operand(std::uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

} // namespace jitrig
