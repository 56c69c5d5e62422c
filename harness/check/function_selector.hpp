#pragma once

#include "harness/check/check.hpp"

namespace jitrig {

/// What `--function`, `--module` and `--preserves` say of each function.
class FunctionSelector {
public:
  /// Throws `Error` for a register that the ABI does not have, or that cannot be checked.
  FunctionSelector(const Abi& abi, const CheckOptions& options);

  bool selects_by_name() const { return !functions_.empty(); }
  bool may_select_from(const Module& module) const;
  bool selects(const CodeFunction& function) const;
  std::optional<SlotMask> preserved(const CodeFunction& function) const;
  /// The registers that any of the conventions preserves.
  SlotMask all_preserved() const;
  /// The globs that have matched no function so far.
  std::vector<std::string> unmatched() const;

private:
  std::vector<std::string> functions_;
  std::vector<std::string> modules_;
  std::vector<std::pair<std::string, SlotMask>> conventions_;
  mutable std::set<std::string> matched_;
};

} // namespace jitrig
