#pragma once

#include "harness/code/code_unit.hpp"

namespace jitrig {

/// The registers that functions with a convention of their own preserve.
struct PrivateConvention {
  std::string functions{}; ///< A glob.
  std::vector<std::string> registers{};
};

/// Reads "GLOB=REG,REG...". Throws `Error` for anything else.
PrivateConvention parse_convention(const std::string& text);
/// Throws `Error` for a register that the ABI does not have, or that cannot be checked.
SlotMask preserved_slots(const Abi& abi, const PrivateConvention& convention);

/// By any of its names, mangled or not.
bool function_matches(const std::string& glob, const CodeFunction& function);

struct CodeChoice {
  /// Globs of functions to check in place of the generated code, and of the files they must be in.
  std::vector<std::string> functions{};
  std::vector<std::string> modules{};
  std::vector<PrivateConvention> conventions{};
  bool leaves_out_system_libraries = false;

  bool is_by_name() const { return !functions.empty() || !modules.empty(); }
};

/// What `--function`, `--module` and `--preserves` say of each function.
class Chooser {
public:
  Chooser(const Abi& abi, CodeChoice choice);

  bool chooses_by_name() const { return !choice_.functions.empty(); }
  bool may_choose_from(const CodeUnit& unit) const;
  /// Whether code that only a later record will name could turn out to be chosen.
  bool may_choose_unnamed_code() const;
  bool chooses(const CodeFunction& function) const;
  /// Throws as `preserved_slots` does.
  std::optional<SlotMask> preserved(const CodeFunction& function) const;
  /// The registers that any of the conventions preserves, leaving out those for other targets.
  SlotMask all_preserved() const;

private:
  bool chooses_module(const std::string& name) const;

  const Abi& abi_;
  CodeChoice choice_;
};

} // namespace jitrig
