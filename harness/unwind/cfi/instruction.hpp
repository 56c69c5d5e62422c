#pragma once

#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/row.hpp"

namespace jitrig {

/// Real expressions have about ten bytes.
constexpr std::size_t max_expression_size = 1024;

/// A call-frame instruction by its meaning, with the alignment factors applied.
struct CfiInstruction {
  enum class Action : std::uint8_t {
    nothing,
    advance,      ///< By `value` bytes
    set_location, ///< To `value`
    define_cfa,
    define_cfa_register,
    define_cfa_offset,
    define_cfa_expression,
    set_rule, ///< Of the kind `rule`
    restore_rule,
    remember_state,
    restore_state,
    save_window,
    toggle_signature,
    set_args_size,
  };

  std::string_view name{}; ///< Without "DW_CFA_".
  Action action = Action::nothing;
  RegisterRule::Kind rule = RegisterRule::Kind::undefined;
  DwarfRegister reg = 0;
  std::int64_t value = 0;
  ByteView expression{};
};

/// Throws `MalformedData`. `function` is the start of the FDE.
CfiInstruction read_cfi_instruction(ByteReader& reader, const Cie& cie, Address function);

/// Such as "DW_CFA_offset: rbx at cfa-16".
std::string describe(const CfiInstruction& instruction, const Cie& cie);

} // namespace jitrig
