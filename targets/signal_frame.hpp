#pragma once

#include "targets/abi.hpp"

namespace jitrig {

/// Instructions of `size` bytes each, as they lie in memory.
inline Bytes instruction_bytes(ByteOrder order, std::initializer_list<std::uint32_t> instructions,
                               std::size_t size = 4) {
  Bytes bytes;
  for (const std::uint32_t instruction : instructions) {
    append_unsigned(bytes, instruction, size, order);
  }
  return bytes;
}

/// The rows of a signal's return trampoline. The kernel saved the registers in `order`, a word
/// each, from `offset` above `base` or the stack pointer. The last must lie within 8 KiB.
inline std::vector<FrameEvent>
signal_frame_rows(const Abi& abi, unsigned offset,
                  const std::vector<std::optional<DwarfRegister>>& order,
                  std::optional<DwarfRegister> base = {}) {
  constexpr std::uint8_t dw_op_breg0 = 0x70;
  constexpr std::uint8_t dw_op_deref = 0x06;
  std::vector<FrameEvent> rows;
  for (const std::optional<DwarfRegister> reg : order) {
    Bytes slot{static_cast<std::uint8_t>(dw_op_breg0 + base.value_or(abi.stack_pointer)),
               static_cast<std::uint8_t>(offset | 0x80U), static_cast<std::uint8_t>(offset >> 7U)};
    if (reg == abi.stack_pointer) {
      slot.push_back(dw_op_deref);
      rows.push_back({.kind = FrameEvent::Kind::def_cfa_expression, .expression = slot});
    } else if (reg) {
      rows.push_back({.kind = FrameEvent::Kind::expression, .reg = *reg, .expression = slot});
    }
    offset += abi.address_size;
  }
  return rows;
}

/// Where the saved registers start, for the instructions from `at` on.
struct SignalFramePlace {
  std::uint64_t at = 0;
  unsigned offset = 0;
};

inline std::vector<FrameEvent>
signal_frame_rows(const Abi& abi, const std::vector<SignalFramePlace>& places,
                  const std::vector<std::optional<DwarfRegister>>& order) {
  std::vector<FrameEvent> rows;
  for (const SignalFramePlace place : places) {
    for (FrameEvent& row : signal_frame_rows(abi, place.offset, order)) {
      row.at = place.at;
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

} // namespace jitrig
