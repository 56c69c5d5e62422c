#pragma once

#include <cstdint>
#include <vector>

namespace jitrig {

/// A register, by its number in the target's DWARF ABI.
using DwarfRegister = std::uint32_t;

/// One change to a function's unwind row. Each kind means what the `.cfi_` directive of that name
/// means; the writer chooses the encoding.
struct FrameEvent {
  enum class Kind : std::uint8_t {
    def_cfa,            ///< CFA = `reg` + `value`
    def_cfa_register,   ///< CFA = `reg` + the current offset
    def_cfa_offset,     ///< CFA = the current register + `value`
    def_cfa_expression, ///< CFA = `expression`
    offset,             ///< `reg` is saved at CFA + `value`
    val_offset,         ///< `reg`'s value is CFA + `value`
    in_register,        ///< `reg` is in register number `value`
    expression,         ///< `reg` is saved at the address that `expression` gives
    val_expression,     ///< `reg`'s value is what `expression` gives
    restore,            ///< `reg` has the rule that it had on entry
    same_value,
    undefined,
    remember_state,
    restore_state,
    window_save,
    negate_ra_state,
    args_size, ///< `value` bytes of outgoing arguments are on the stack
    escape,    ///< `expression` holds call-frame instructions, copied as they are
  };

  /// Bytes from the function's start to the first instruction that sees the change.
  std::uint64_t at = 0;
  Kind kind = Kind::def_cfa;
  DwarfRegister reg = 0;
  std::int64_t value = 0;
  std::vector<std::uint8_t> expression{};

  friend bool operator==(const FrameEvent&, const FrameEvent&) = default;
};

} // namespace jitrig
