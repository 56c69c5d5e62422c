// Accounts for all of an object's code without running it. Each instruction is proved, wrong, or
// unchecked for a reason; the other bytes are padding or data.
#pragma once

#include "harness/code/chooser.hpp"
#include "harness/explain/audit/producers.hpp"
#include "harness/report/result.hpp"
#include "harness/unwind/assembly/profiler.hpp"

namespace jitrig {

struct AuditOptions {
  std::string file_name{};
  assembly::FunctionFilter is_selected{};
  bool may_select_nameless_code = true;
  bool is_narrowed = false;    ///< Some functions are not selected.
  bool is_from_record = false; ///< As in `LintOptions`.
  bool suggests = false;
  Readers required = 0;
  std::vector<PrivateConvention> conventions{};
};

/// An FDE, or an entry of .ARM.exidx that does not just refuse.
bool has_unwind_table(const ObjectFile& object);

/// Adds the static findings and the shares to `result`, whose `functions` start with the selected
/// symbols. `memory` serves the code of NOBITS text.
void audit_code(const ObjectFile& object, Memory& memory, Producers& producers,
                const AuditOptions& options, Result& result);

} // namespace jitrig
