#pragma once

// Every unwinder describes a frame as a DWARF row, so that one evaluator, one oracle and one
// notation serve them all.

#include "targets/abi.hpp"
#include "targets/decoder.hpp"
#include <optional>

namespace jitrig {

struct CfaRule {
  DwarfRegister reg = 0;
  std::int64_t offset = 0;
  Bytes expression{}; ///< Replaces the other two when it is not empty.

  friend bool operator==(const CfaRule&, const CfaRule&) = default;
};

struct RegisterRule {
  enum class Kind : std::uint8_t {
    undefined,
    same_value,
    offset,      ///< Saved at CFA + `value`
    val_offset,  ///< Is CFA + `value`
    in_register, ///< Is in register number `value`
    expression,
    val_expression,
  };

  DwarfRegister reg = 0;
  Kind kind = Kind::undefined;
  std::int64_t value = 0;
  Bytes expression{};

  friend bool operator==(const RegisterRule&, const RegisterRule&) = default;
};

/// How a table arrived at a row, where some readers mind.
struct RowMaking {
  bool restores_return_rule = false; ///< To the one that the CIE gave it.
  bool has_register_after_formula = false;
  bool signs_with_pc = false;

  friend bool operator==(const RowMaking&, const RowMaking&) = default;
};

struct Row {
  AddressRange range{}; ///< The instructions that it holds for, without the mode bit.
  CfaRule cfa{};
  /// Ascending by register. With no rule, a callee-saved register and the return column are
  /// unchanged, the stack pointer follows from the CFA, and any other register is lost.
  std::vector<RegisterRule> rules{};
  DwarfRegister return_column = 0;
  bool return_address_signed = false;
  /// How the reader authenticates a signed return address. Others only strip the signature.
  std::optional<Signing> authentication{};
  bool signal_frame = false;  ///< The caller was interrupted, and did not call.
  bool follows_chain = false; ///< It is the walk of the frame chain, and comes from no table.
  std::uint64_t args_size = 0;
  /// What the unwinder claims to recover: the oracle holds it to no more. The return address is
  /// always claimed.
  SlotMask claims = ~SlotMask{0};
  RowMaking made{};

  const RegisterRule* find_rule(DwarfRegister reg) const {
    for (const RegisterRule& rule : rules) {
      if (rule.reg == reg) {
        return &rule;
      }
    }
    return nullptr;
  }

  friend bool operator==(const Row&, const Row&) = default;
};

} // namespace jitrig
