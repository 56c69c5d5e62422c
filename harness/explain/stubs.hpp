#pragma once

#include "harness/explain/function_record.hpp"

namespace jitrig {

/// Tells the stubs that toolchains add from their instructions.
class StubShape {
public:
  void add(const Abi& abi, const Instruction& instruction);
  /// A call stub or a veneer has no frame, and only passes control on.
  bool only_passes_on() const { return passes_on_; }
  /// Whether all that it does is to give its caller the pc.
  bool is_thunk() const { return only_reads_pc_ && reads_pc_; }

private:
  bool passes_on_ = true;
  bool only_reads_pc_ = true;
  bool reads_pc_ = false;
};

/// Whether it is code with no table that the linker or the C runtime put into a file, and that the
/// file's author cannot mend.
bool is_toolchain_stub(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

} // namespace jitrig
