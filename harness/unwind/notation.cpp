#include "harness/unwind/notation.hpp"

#include <fmt/format.h>

#include <array>

namespace jitrig {
namespace {

// `dump` writes millions of these, so no format string is parsed.
std::string with_offset(std::string base, std::int64_t offset) {
  if (offset >= 0) {
    base += '+';
  }
  const fmt::format_int digits(offset);
  base.append(digits.data(), digits.size());
  return base;
}

} // namespace

std::string notation(const Abi& abi, const CfaRule& cfa) {
  return cfa.expression.empty() ? with_offset(abi.register_name(cfa.reg), cfa.offset) : "exp";
}

std::string notation(const Abi& abi, const RegisterRule& rule) {
  switch (rule.kind) {
  case RegisterRule::Kind::undefined:
    return "u";
  case RegisterRule::Kind::same_value:
    return "s";
  case RegisterRule::Kind::offset:
    return with_offset("c", rule.value);
  case RegisterRule::Kind::val_offset:
    return with_offset("v", rule.value);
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
    text += ' ' + column_name(abi, rule.reg, row.return_column) + '=' + notation(abi, rule);
  }
  return row.return_address_signed ? text + " signed" : text;
}

std::string column_name(const Abi& abi, DwarfRegister reg, DwarfRegister return_column) {
  return reg == return_column ? "ra" : abi.register_name(reg);
}

void append_address(std::string& text, const Abi& abi, Address address) {
  std::array<char, 16> digits{};
  for (std::size_t index = digits.size(); index-- > 0; address >>= 4U) {
    digits[index] = "0123456789abcdef"[address & 0xfU];
  }
  const std::size_t count = abi.address_size * std::size_t{2};
  text.append(digits.data() + digits.size() - count, count);
}

} // namespace jitrig
