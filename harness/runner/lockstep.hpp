#pragma once

#include "harness/runner/source_view.hpp"

namespace jitrig {

/// Steps a debugger through every instruction of JIT code and of what it calls, and holds its
/// callers, inlined frames and variables to those that executed.
class Lockstep {
public:
  Lockstep(Debugger& debugger, Stage& stage, const GuestLayout& layout)
      : debugger_(debugger), stage_(stage), layout_(layout) {}

  /// Stands in for `Debugger::resume(Motion::run)`.
  DebuggerStop run(Address from);

  /// Call after the oracle has reported. Where its findings explain a wrong caller, they get the
  /// debugger's backtrace. Elsewhere the table is right, and the debugger gets a finding.
  void report(Result& result) const;

private:
  struct Misreading {
    const guest::BuiltFunction* function = nullptr;
    std::uint64_t offset = 0;
    CallerMismatch mismatch{};
    std::string backtrace{};
  };

  /// Those out to the caller of the outermost JIT frame.
  std::vector<TrueCaller> callers_of_interest(Address pc);
  void compare(const std::vector<TrueCaller>& callers);
  void compare_source();
  /// A stop at the start of JIT code counts as `arrived`.
  DebuggerStop run_to_jit_code();

  Debugger& debugger_;
  Stage& stage_;
  const GuestLayout& layout_;
  std::vector<Misreading> misreadings_;
  std::vector<Finding> source_findings_;
  std::uint64_t comparisons_ = 0;
};

} // namespace jitrig
