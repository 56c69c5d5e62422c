#pragma once

// Zcmp pushes and pops a list of registers in one instruction. It takes the encodings of c.fsdsp.

#include "targets/abi.hpp"
#include "targets/riscv/registers.hpp"

namespace jitrig::riscv {

/// s0, s1, s2 and so on.
constexpr DwarfRegister saved_register(unsigned index) {
  return index < 2 ? 8 + index : 16 + index;
}

/// The operands of cm.push, cm.pop, cm.popret and cm.popretz.
struct PushedList {
  unsigned saved = 0;     ///< How many of the s registers follow ra.
  std::int64_t frame = 0; ///< How far the stack pointer moves.

  /// Nothing for a list that is reserved.
  static std::optional<PushedList> of(std::uint32_t bits, unsigned word) {
    const auto list = static_cast<unsigned>(bit_field(bits, 4, 4));
    if (list < 4) {
      return std::nullopt;
    }
    const unsigned saved = list == 15 ? 12 : list - 4; // s10 never comes without s11.
    const std::uint64_t blocks = ((saved + 1) * word + 15) / 16 + bit_field(bits, 2, 2);
    return PushedList{saved, static_cast<std::int64_t>(16 * blocks)};
  }
};

} // namespace jitrig::riscv
