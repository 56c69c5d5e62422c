#pragma once

#include "harness/oracle/advice/samples.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

struct AdviceOptions {
  /// Compare the table with the instructions on the paths that never ran.
  bool check_unexecuted = false;
  /// Suggest directives for each tested function whose table is faulty or missing.
  bool suggest = false;
};

/// What the oracle adds to its report by reading the code.
class Advisor {
public:
  Advisor(const Abi& abi, AdviceOptions options) : abi_(abi), options_(options), samples_(abi) {}

  /// After each comparison of a row with the truth, if it is to suggest.
  void note(const Site& site, View view, const RegisterSet& registers, const Activation& frame,
            Machine& machine) {
    samples_.offer(site, view, registers, frame, machine);
  }
  /// For a tested function, whose report is the last in `result`.
  void advise(const FunctionRecord& function, UnwinderKind unwinder, Result& result);

private:
  const Abi& abi_;
  AdviceOptions options_;
  Samples samples_;
};

} // namespace jitrig
