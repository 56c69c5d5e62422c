#include "harness/unwind/expression_operation.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/expression.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {
namespace {

constexpr std::pair<std::uint8_t, std::string_view> operations_without_operands[] = {
    {DW_OP_deref, "deref"}, {DW_OP_dup, "dup"},     {DW_OP_drop, "drop"}, {DW_OP_over, "over"},
    {DW_OP_swap, "swap"},   {DW_OP_rot, "rot"},     {DW_OP_abs, "abs"},   {DW_OP_and, "and"},
    {DW_OP_div, "div"},     {DW_OP_minus, "minus"}, {DW_OP_mod, "mod"},   {DW_OP_mul, "mul"},
    {DW_OP_neg, "neg"},     {DW_OP_not, "not"},     {DW_OP_or, "or"},     {DW_OP_plus, "plus"},
    {DW_OP_shl, "shl"},     {DW_OP_shr, "shr"},     {DW_OP_shra, "shra"}, {DW_OP_xor, "xor"},
    {DW_OP_eq, "eq"},       {DW_OP_ge, "ge"},       {DW_OP_gt, "gt"},     {DW_OP_le, "le"},
    {DW_OP_lt, "lt"},       {DW_OP_ne, "ne"},       {DW_OP_nop, "nop"}};

std::string describe_operation(const ExpressionOperation& operation, const Abi& abi) {
  std::string text = fmt::format("DW_OP_{}", operation.name);
  if (operation.opcode >= DW_OP_lit0 && operation.opcode <= DW_OP_breg31) {
    text += fmt::to_string((operation.opcode - DW_OP_lit0) % 32);
  }
  if (operation.reg) {
    text += fmt::format(" ({})", abi.register_name(*operation.reg));
  }
  if (operation.operand && operation.name != "lit") {
    text += fmt::format(": {}", *operation.operand);
  }
  return text;
}

/// Returns why it stopped early, or nothing.
template <typename Visitor>
std::string for_each_operation(const Abi& abi, ByteView expression, const Visitor& visit) {
  try {
    for (ByteReader reader(expression, abi.byte_order); !reader.at_end();) {
      visit(read_operation(reader, abi));
    }
  } catch (const MalformedData& error) {
    return error.what();
  }
  return {};
}

} // namespace

ExpressionOperation read_operation(ByteReader& reader, const Abi& abi) {
  const std::uint8_t opcode = reader.byte();
  const auto with = [&](std::string_view name, std::uint64_t operand) {
    return ExpressionOperation{name, opcode, static_cast<std::int64_t>(operand)};
  };
  const auto constant = [&](std::string_view name, std::uint64_t value) {
    return ExpressionOperation{name, opcode, static_cast<std::int64_t>(value), true};
  };
  if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
    return constant("lit", opcode - DW_OP_lit0);
  }
  // DWARF has no use for a register location here, but libgcc and GDB read the register.
  if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31) {
    return {.name = "reg", .opcode = opcode, .reg = opcode - DW_OP_reg0};
  }
  if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) {
    return {"breg", opcode, reader.sleb(), false, opcode - DW_OP_breg0};
  }
  // clang-format off
  switch (opcode) {
  case DW_OP_addr:        return constant("addr", reader.fixed(abi.address_size));
  case DW_OP_const1u:     return constant("const1u", reader.fixed(1));
  case DW_OP_const2u:     return constant("const2u", reader.fixed(2));
  case DW_OP_const4u:     return constant("const4u", reader.fixed(4));
  case DW_OP_const8u:     return constant("const8u", reader.fixed(8));
  case DW_OP_const1s:     return constant("const1s", reader.fixed_signed(1));
  case DW_OP_const2s:     return constant("const2s", reader.fixed_signed(2));
  case DW_OP_const4s:     return constant("const4s", reader.fixed_signed(4));
  case DW_OP_const8s:     return constant("const8s", reader.fixed_signed(8));
  case DW_OP_constu:      return constant("constu", reader.uleb());
  case DW_OP_consts:      return constant("consts", reader.sleb());
  case DW_OP_pick:        return with("pick", reader.byte());
  case DW_OP_deref_size:  return with("deref_size", reader.byte());
  case DW_OP_plus_uconst: return with("plus_uconst", reader.uleb());
  case DW_OP_skip:        return with("skip", reader.fixed_signed(2));
  case DW_OP_bra:         return with("bra", reader.fixed_signed(2));
  default:                break;
  }
  // clang-format on
  if (opcode == DW_OP_regx) {
    return {.name = "regx", .opcode = opcode, .reg = checked_register(reader.uleb())};
  }
  if (opcode == DW_OP_bregx) {
    const DwarfRegister reg = checked_register(reader.uleb());
    return {"bregx", opcode, reader.sleb(), false, reg};
  }
  for (const auto& [known, name] : operations_without_operands) {
    if (known == opcode) {
      return {name, opcode};
    }
  }
  throw MalformedData(
      fmt::format("the operation {:#04x} has no meaning in call-frame information", opcode));
}

std::string expression_problem(const Abi& abi, ByteView expression) {
  return for_each_operation(abi, expression, [](const ExpressionOperation&) {});
}

SlotMask expression_inputs(const Abi& abi, ByteView expression) {
  SlotMask inputs = 0;
  for_each_operation(abi, expression, [&](const ExpressionOperation& operation) {
    inputs |= operation.reg ? slot_bit(abi.slot_of(*operation.reg)) : 0;
  });
  return inputs;
}

bool reads_unlisted_register(const Abi& abi, ByteView expression) {
  bool reads = false;
  for_each_operation(abi, expression, [&](const ExpressionOperation& operation) {
    reads |= operation.reg && abi.slot_of(*operation.reg) == no_slot;
  });
  return reads;
}

std::string describe_expression(const Abi& abi, ByteView expression) {
  std::vector<std::string> parts;
  const std::string problem =
      for_each_operation(abi, expression, [&](const ExpressionOperation& operation) {
        parts.push_back(describe_operation(operation, abi));
      });
  if (!problem.empty()) {
    parts.push_back("malformed: " + problem);
  }
  return join(parts, "; ");
}

} // namespace jitrig
