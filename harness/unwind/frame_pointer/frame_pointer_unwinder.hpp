#pragma once

#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// Follows the ABI's frame chain as perf and eBPF profilers do: with one rule for every
/// instruction, whether or not the function has linked its frame yet. It claims only the return
/// address and the register that heads the chain.
class FramePointerUnwinder final : public Unwinder {
public:
  /// Throws `Unsupported` where the ABI has no chain.
  explicit FramePointerUnwinder(const Abi& abi);

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;
};

} // namespace jitrig
