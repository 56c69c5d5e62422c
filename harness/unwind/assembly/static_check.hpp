#pragma once

// Finds wrong rows by reading the code, which reaches the paths that never ran.

#include "harness/report/result.hpp"
#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig::assembly {

/// What came of holding one instruction to its row. Of two, the later says more.
enum class Standing : std::uint8_t {
  no_row,
  uncertain,     ///< The way to it rests on a call that may not return.
  between_calls, ///< Its table holds only at calls.
  no_caller,     ///< Its row is that of a signal's frame, or ends the walk.
  expression,
  lost,    ///< The profile does not know where some value is.
  excused, ///< It would be wrong, but for a convention that its producer seems to have.
  proved,
  wrong,
};

struct DeclaredRows {
  std::vector<Row> rows{};
  bool hold_only_at_calls = false;

  /// The callee-saved registers that some row has a place for.
  SlotMask ruled(const Abi& abi) const;
};

struct Comparison {
  std::vector<Finding> findings{};   ///< Each `is_static`.
  std::vector<Standing> standings{}; ///< One for each of `Profile::instructions`.
  SlotMask wrong_registers = 0;
};

/// Holds the rows to the function's profile, at the offsets that `is_wanted` accepts, and only
/// where the profile is certain.
Comparison compare_rows(Profiler& profiler, const FunctionSymbol& function, ByteView code,
                        const Profile& profile, const DeclaredRows& declared,
                        const std::function<bool(Offset)>& is_wanted);

/// The findings of that, for the rows of the function's FDE.
std::vector<Finding> compare_with_profile(Profiler& profiler, const FunctionSymbol& function,
                                          ByteView code, const Profile& profile,
                                          const std::function<bool(Offset)>& is_wanted);

} // namespace jitrig::assembly
