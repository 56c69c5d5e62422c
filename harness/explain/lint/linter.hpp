#pragma once

// What the checks share.

#include "harness/explain/lint/lint.hpp"
#include "harness/unwind/instruction_set.hpp"

#include <map>

namespace jitrig {

/// Findings of one code beyond this many are only counted.
constexpr std::size_t max_findings_per_code = 100;

class Linter {
public:
  Linter(const ObjectFile& object, const LintOptions& options)
      : object_(object), options_(options), decoder_(decoder_for(object)) {}

  const ObjectFile& object() const { return object_; }
  const Abi& abi() const { return object_.abi(); }
  Decoder& decoder() const { return decoder_; }
  const LintOptions& options() const { return options_; }

  /// `addresses` are the instructions concerned, ascending. They become offsets in the function
  /// that holds the first.
  void report(std::string_view code, Severity severity, std::string message,
              const std::vector<Address>& addresses = {}, std::vector<std::string> registers = {});
  void leave_unchecked(std::string sentence) const;
  std::vector<Finding> finish();

private:
  const ObjectFile& object_;
  const LintOptions& options_;
  Decoder& decoder_;
  std::vector<Finding> findings_;
  std::map<std::pair<std::string_view, Severity>, std::size_t> counts_;
};

/// False when the object is so wrong that further checks would only repeat it.
bool lint_identity(Linter& linter);
void lint_sections(Linter& linter);
void report_relocations(Linter& linter, const std::vector<RelocationProblem>& problems);
/// Its lines, units, scopes and locations.
void lint_debug_info(Linter& linter);
/// What GDB and the BFD library under it refuse in a JIT's object.
void lint_for_debuggers(Linter& linter);
void lint_exception_tables(Linter& linter);
/// Where the FDEs and the entries of the other tables lie.
void lint_tables(Linter& linter);
/// What the FDEs' rows say.
void lint_rows(Linter& linter);

} // namespace jitrig
