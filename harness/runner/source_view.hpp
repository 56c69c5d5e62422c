#pragma once

// A debugger's inlined frames and variables, against the stubs' own and what they computed.

#include "harness/runner/guest_layout.hpp"
#include "harness/runner/stage.hpp"

namespace jitrig {

/// The innermost thing that the debugger shows wrongly.
struct SourceMismatch {
  const guest::BuiltFunction* function = nullptr;
  std::uint64_t offset = 0; ///< In a caller, of the last byte of its call.
  bool is_in_caller = false;
  std::string variable{}; ///< Empty where it is the inlined frames.
  std::string expected{};
  std::string found{};
};

/// In each frame of a stub that has scopes or variables. Frames that the debugger does not reach
/// are left to the comparison of callers; `compared` counts the others.
std::optional<SourceMismatch> compare_source_view(Debugger& debugger, Stage& stage,
                                                  const GuestLayout& layout, std::size_t& compared);

} // namespace jitrig
