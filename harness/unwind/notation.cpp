#include "harness/unwind/notation.hpp"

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

} // namespace jitrig
