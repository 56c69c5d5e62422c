#include "harness/unwind/cfi/instruction.hpp"

#include "harness/unwind/expression.hpp"
#include "harness/unwind/notation.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {
namespace {

/// Reads operands in the order in which a braced list names them.
class CfiOperands {
public:
  CfiOperands(ByteReader& reader, const Cie& cie) : reader_(reader), cie_(cie) {}

  DwarfRegister reg() { return checked_register(reader_.uleb()); }
  std::int64_t plain() { return static_cast<std::int64_t>(reader_.uleb()); }
  std::int64_t factored() { return scale(reader_.uleb()); }
  std::int64_t factored_signed() { return scale(reader_.sleb()); }
  std::int64_t factored_negated() { return scale(0 - reader_.uleb()); }

  std::int64_t distance(std::uint64_t units) const {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(units, cie_.code_alignment, &bytes)) {
      throw MalformedData("an advance overflows");
    }
    return bytes;
  }

  std::int64_t location(Address function) {
    const EncodedPointer pointer = read_encoded_pointer(
        reader_, cie_.address_encoding, cie_.address_size, cie_.section->bases, function);
    if (pointer.is_indirect) {
      throw MalformedData("DW_CFA_set_loc has an indirect address");
    }
    return static_cast<std::int64_t>(cie_.section->abi->without_mode(pointer.address));
  }

  ByteView block() {
    const ByteView expression = reader_.take(reader_.uleb());
    if (expression.size() > max_expression_size) {
      throw MalformedData(
          fmt::format("an expression is longer than the limit of {} bytes", max_expression_size));
    }
    return expression;
  }

private:
  std::int64_t scale(std::uint64_t units) const {
    return static_cast<std::int64_t>(units * static_cast<std::uint64_t>(cie_.data_alignment));
  }

  ByteReader& reader_;
  const Cie& cie_;
};

std::string describe_rule(const CfiInstruction& instruction, const Abi& abi) {
  switch (instruction.rule) {
  case RegisterRule::Kind::offset:
    return fmt::format(" at cfa{:+}", instruction.value);
  case RegisterRule::Kind::val_offset:
    return fmt::format(" is cfa{:+}", instruction.value);
  case RegisterRule::Kind::in_register:
    return " in " + abi.register_name(static_cast<DwarfRegister>(instruction.value));
  case RegisterRule::Kind::expression:
  case RegisterRule::Kind::val_expression:
    return fmt::format(" ({})", describe_expression(abi, instruction.expression));
  default:
    return {};
  }
}

std::string describe_operands(const CfiInstruction& instruction, const Cie& cie) {
  using enum CfiInstruction::Action;
  const Abi& abi = *cie.section->abi;
  switch (instruction.action) {
  case advance:
  case define_cfa_offset:
  case set_args_size:
    return fmt::to_string(instruction.value);
  case set_location:
    return fmt::format("{:#x}", static_cast<Address>(instruction.value));
  case define_cfa:
    return notation(abi, CfaRule{instruction.reg, instruction.value});
  case define_cfa_register:
    return abi.register_name(instruction.reg);
  case define_cfa_expression:
    return describe_expression(abi, instruction.expression);
  case restore_rule:
    return column_name(abi, instruction.reg, cie.return_column);
  case set_rule:
    return column_name(abi, instruction.reg, cie.return_column) + describe_rule(instruction, abi);
  default:
    return {};
  }
}

} // namespace

CfiInstruction read_cfi_instruction(ByteReader& reader, const Cie& cie, Address function) {
  using enum CfiInstruction::Action;
  using Rule = RegisterRule::Kind;
  constexpr std::uint8_t negate_ra_state_with_pc = 0x2c;
  const Abi& abi = *cie.section->abi;
  CfiOperands next(reader, cie);
  const std::uint8_t opcode = reader.byte();
  const DwarfRegister low = opcode & 0x3fU;

  // clang-format off
  switch (opcode == low ? opcode : opcode - low) {
  case DW_CFA_nop:                return {"nop"};
  case DW_CFA_advance_loc:        return {"advance_loc", advance, {}, 0, next.distance(low)};
  case DW_CFA_advance_loc1:       return {"advance_loc1", advance, {}, 0, next.distance(reader.fixed(1))};
  case DW_CFA_advance_loc2:       return {"advance_loc2", advance, {}, 0, next.distance(reader.fixed(2))};
  case DW_CFA_advance_loc4:       return {"advance_loc4", advance, {}, 0, next.distance(reader.fixed(4))};
  case DW_CFA_MIPS_advance_loc8:  return {"MIPS_advance_loc8", advance, {}, 0, next.distance(reader.fixed(8))};
  case DW_CFA_set_loc:            return {"set_loc", set_location, {}, 0, next.location(function)};

  case DW_CFA_def_cfa:            return {"def_cfa", define_cfa, {}, next.reg(), next.plain()};
  case DW_CFA_def_cfa_sf:         return {"def_cfa_sf", define_cfa, {}, next.reg(), next.factored_signed()};
  case DW_CFA_def_cfa_register:   return {"def_cfa_register", define_cfa_register, {}, next.reg()};
  case DW_CFA_def_cfa_offset:     return {"def_cfa_offset", define_cfa_offset, {}, 0, next.plain()};
  case DW_CFA_def_cfa_offset_sf:  return {"def_cfa_offset_sf", define_cfa_offset, {}, 0, next.factored_signed()};
  case DW_CFA_def_cfa_expression: return {"def_cfa_expression", define_cfa_expression, {}, 0, 0, next.block()};

  case DW_CFA_undefined:          return {"undefined", set_rule, Rule::undefined, next.reg()};
  case DW_CFA_same_value:         return {"same_value", set_rule, Rule::same_value, next.reg()};
  case DW_CFA_offset:             return {"offset", set_rule, Rule::offset, low, next.factored()};
  case DW_CFA_offset_extended:    return {"offset_extended", set_rule, Rule::offset, next.reg(), next.factored()};
  case DW_CFA_offset_extended_sf: return {"offset_extended_sf", set_rule, Rule::offset, next.reg(), next.factored_signed()};
  case DW_CFA_GNU_negative_offset_extended:
    return {"GNU_negative_offset_extended", set_rule, Rule::offset, next.reg(), next.factored_negated()};
  case DW_CFA_val_offset:         return {"val_offset", set_rule, Rule::val_offset, next.reg(), next.factored()};
  case DW_CFA_val_offset_sf:      return {"val_offset_sf", set_rule, Rule::val_offset, next.reg(), next.factored_signed()};
  case DW_CFA_register:           return {"register", set_rule, Rule::in_register, next.reg(), next.reg()};
  case DW_CFA_expression:         return {"expression", set_rule, Rule::expression, next.reg(), 0, next.block()};
  case DW_CFA_val_expression:     return {"val_expression", set_rule, Rule::val_expression, next.reg(), 0, next.block()};
  case DW_CFA_restore:            return {"restore", restore_rule, {}, low};
  case DW_CFA_restore_extended:   return {"restore_extended", restore_rule, {}, next.reg()};

  case DW_CFA_remember_state:     return {"remember_state", remember_state};
  case DW_CFA_restore_state:      return {"restore_state", restore_state};
  case DW_CFA_GNU_args_size:      return {"GNU_args_size", set_args_size, {}, 0, next.plain()};
  default:                        break;
  }
  // clang-format on

  if (opcode == DW_CFA_GNU_window_save && abi.has_register_windows) {
    return {"GNU_window_save", save_window};
  }
  if (opcode == DW_CFA_GNU_window_save && abi.signature_bits != 0) {
    return {"AARCH64_negate_ra_state", toggle_signature};
  }
  if (opcode == negate_ra_state_with_pc && abi.signature_bits != 0) {
    return {"AARCH64_negate_ra_state_with_pc", toggle_signature};
  }
  throw MalformedData(fmt::format("the opcode {:#04x} means nothing on {}", opcode, abi.name));
}

std::string describe(const CfiInstruction& instruction, const Cie& cie) {
  const std::string operands = describe_operands(instruction, cie);
  return fmt::format("DW_CFA_{}{}{}", instruction.name, operands.empty() ? "" : ": ", operands);
}

} // namespace jitrig
