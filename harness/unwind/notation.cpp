#include "harness/unwind/notation.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

namespace jitrig {

std::string notation(const Abi& abi, const CfaRule& cfa) {
  return cfa.expression.empty() ? fmt::format("{}{:+}", abi.register_name(cfa.reg), cfa.offset)
                                : "exp";
}

std::string notation(const Abi& abi, const RegisterRule& rule) {
  switch (rule.kind) {
  case RegisterRule::Kind::undefined:
    return "u";
  case RegisterRule::Kind::same_value:
    return "s";
  case RegisterRule::Kind::offset:
    return fmt::format("c{:+}", rule.value);
  case RegisterRule::Kind::val_offset:
    return fmt::format("v{:+}", rule.value);
  case RegisterRule::Kind::in_register:
    return abi.register_name(static_cast<DwarfRegister>(rule.value));
  case RegisterRule::Kind::expression:
    return "exp";
  case RegisterRule::Kind::val_expression:
    return "vexp";
  }
  return {};
}

std::string notation(const Abi& abi, const Row& row) {
  std::string text = notation(abi, row.cfa);
  for (const RegisterRule& rule : row.rules) {
    // Where every row has twenty of these, they would bury the rest.
    if (!abi.needs_same_value_rules || rule.kind != RegisterRule::Kind::same_value) {
      text += ' ' + column_name(abi, rule.reg, row.return_column) + '=' + notation(abi, rule);
    }
  }
  return row.return_address_signed ? text + " signed" : text;
}

std::string column_name(const Abi& abi, DwarfRegister reg, DwarfRegister return_column) {
  return reg == return_column ? "ra" : abi.register_name(reg);
}

namespace {

/// Whether the names are such as x19 and x20.
bool are_consecutive(const std::string& first, const std::string& second) {
  const std::size_t digits = first.find_first_of("0123456789");
  const auto number =
      digits != std::string::npos ? parse_unsigned(first.substr(digits)) : std::nullopt;
  return number && second == first.substr(0, digits) + std::to_string(*number + 1);
}

} // namespace

std::string name_column(const Abi& abi, Column column) {
  if (column == return_address_column) {
    return abi.link_register ? abi.register_name(*abi.link_register) : "ra";
  }
  return column == cfa_column ? abi.register_name(abi.stack_pointer) : abi.registers[column].name;
}

std::string name_registers(const Abi& abi, SlotMask columns) {
  std::vector<std::string> names;
  for_each_slot(columns, [&](Column column) {
    const bool is_part = column < abi.registers.size() && !abi.registers[column].part_name.empty();
    names.push_back(column == return_address_column ? "the return address"
                    : is_part                       ? abi.registers[column].part_name
                                                    : name_column(abi, column));
  });
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < names.size();) {
    std::size_t last = first;
    while (last + 1 < names.size() && are_consecutive(names[last], names[last + 1])) {
      ++last;
    }
    last = last - first < 2 ? first : last;
    runs.push_back(last == first ? names[first] : names[first] + '-' + names[last]);
    first = last + 1;
  }
  return join_as_prose(runs);
}

} // namespace jitrig
