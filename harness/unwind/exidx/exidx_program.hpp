#pragma once

// The instructions of an .ARM.exidx entry undo the prologue, moving a virtual stack pointer, vsp.

#include "harness/unwind/row.hpp"

namespace jitrig {

struct ExidxInstruction {
  enum class Action : std::uint8_t { add_to_vsp, set_vsp, pop_core, pop_doubles, finish, refuse };

  Action action = Action::add_to_vsp;
  /// Bytes to add; for `pop_doubles`, padding after the registers.
  std::int64_t amount = 0;
  /// A bit for each register to pop, or for the one that vsp is set from.
  std::uint32_t registers = 0;
  ByteView bytes{};
};

/// Up to the end, or to the first that ends the program. Throws `MalformedData`.
std::vector<ExidxInstruction> decode_exidx_program(ByteView bytes);

/// Such as "pop {r4, lr}".
std::string describe(const ExidxInstruction& instruction, const Abi& abi);

/// Without its range. Nothing when the program refuses to unwind.
std::optional<Row> run_exidx_program(const std::vector<ExidxInstruction>& program, const Abi& abi);

} // namespace jitrig
