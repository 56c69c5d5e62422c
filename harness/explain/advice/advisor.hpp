#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

struct AdviceOptions {
  /// Compare the table with the instructions on the paths that never ran.
  bool check_unexecuted = false;
  /// Suggest directives for each chosen function whose table is faulty or missing. The oracle must
  /// have observed all chosen code.
  bool suggest = false;
};

/// Adds what reading the code shows of a chosen function, whose report is the last in `result`.
void advise(const Abi& abi, const FunctionRecord& function, UnwinderKind unwinder,
            AdviceOptions options, Result& result);

} // namespace jitrig
