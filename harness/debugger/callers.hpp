#pragma once

// A debugger's idea of the callers, against what executed.

#include "harness/debugger/debugger.hpp"
#include "harness/oracle/evidence.hpp"

namespace jitrig {

/// The innermost caller that the debugger gets wrong.
struct CallerMismatch {
  std::size_t level = 0;  ///< The debugger's frame that was unwound wrongly.
  std::size_t caller = 0; ///< The index of the true caller that it should have led to.
  Address pc = 0;         ///< That frame's.
  std::vector<std::string> registers{};
  std::string expected{};
  std::string found{};
};

/// The innermost frame's value; nothing when the debugger cannot give it.
std::optional<std::uint64_t> read_register(Debugger& debugger, const Target& target,
                                           DwarfRegister dwarf);

/// Compares the address, the stack pointer and the callee-saved registers of each of `callers`,
/// innermost first, with the debugger's frames. One that lacks `all_saved_registers` is held only
/// to those that it gives.
std::optional<CallerMismatch> compare_callers(Debugger& debugger, const Target& target,
                                              const std::vector<TrueCaller>& callers);
/// The same, and each slot that the debugger names for a saved register must hold its value.
std::optional<CallerMismatch> compare_callers_and_slots(Debugger& debugger, const Target& target,
                                                        const std::vector<TrueCaller>& callers);

} // namespace jitrig
