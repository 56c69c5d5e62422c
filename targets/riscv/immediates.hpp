#pragma once

// RISC-V scatters an immediate over its instruction. One table serves both directions.

#include "targets/bytes.hpp"

#include <algorithm>
#include <array>

namespace jitrig::riscv {

struct Immediate {
  /// Bits `high` down to `low` of the value, with the highest at bit `at` of the instruction.
  struct Piece {
    unsigned at = 0;
    unsigned high = 0;
    unsigned low = 1; ///< An unused piece has no bits.
  };

  bool is_signed = false;
  std::array<Piece, 8> pieces{};

  constexpr std::uint32_t encode(std::int64_t value) const {
    std::uint64_t bits = 0;
    for (const Piece& piece : pieces) {
      const unsigned count = piece.high + 1 - piece.low;
      bits |= bit_field(static_cast<std::uint64_t>(value), piece.low, count)
              << (piece.at + 1 - count);
    }
    return static_cast<std::uint32_t>(bits);
  }

  constexpr std::int64_t decode(std::uint32_t instruction) const {
    std::uint64_t value = 0;
    unsigned width = 0;
    for (const Piece& piece : pieces) {
      const unsigned count = piece.high + 1 - piece.low;
      value |= bit_field(instruction, piece.at + 1 - count, count) << piece.low;
      width = std::max(width, piece.high + 1);
    }
    return is_signed ? sign_extend(value, width) : static_cast<std::int64_t>(value);
  }

  constexpr bool holds(std::int64_t value) const { return decode(encode(value)) == value; }
};

constexpr Immediate i_type{true, {{{31, 11, 0}}}};
constexpr Immediate s_type{true, {{{31, 11, 5}, {11, 4, 0}}}};
constexpr Immediate b_type{true, {{{31, 12, 12}, {30, 10, 5}, {11, 4, 1}, {7, 11, 11}}}};
constexpr Immediate u_type{true, {{{31, 31, 12}}}};
constexpr Immediate j_type{true, {{{31, 20, 20}, {30, 10, 1}, {20, 11, 11}, {19, 19, 12}}}};

// Compressed instructions.
constexpr Immediate c_addi{true, {{{12, 5, 5}, {6, 4, 0}}}};
constexpr Immediate c_addi16sp{true, {{{12, 9, 9}, {6, 4, 4}, {5, 6, 6}, {4, 8, 7}, {2, 5, 5}}}};
constexpr Immediate c_addi4spn{false, {{{12, 5, 4}, {10, 9, 6}, {6, 2, 2}, {5, 3, 3}}}};
constexpr Immediate c_lw{false, {{{12, 5, 3}, {6, 2, 2}, {5, 6, 6}}}};
constexpr Immediate c_ld{false, {{{12, 5, 3}, {6, 7, 6}}}};
constexpr Immediate c_lwsp{false, {{{12, 5, 5}, {6, 4, 2}, {3, 7, 6}}}};
constexpr Immediate c_ldsp{false, {{{12, 5, 5}, {6, 4, 3}, {4, 8, 6}}}};
constexpr Immediate c_swsp{false, {{{12, 5, 2}, {8, 7, 6}}}};
constexpr Immediate c_sdsp{false, {{{12, 5, 3}, {9, 8, 6}}}};
constexpr Immediate c_beqz{true, {{{12, 8, 8}, {11, 4, 3}, {6, 7, 6}, {4, 2, 1}, {2, 5, 5}}}};
constexpr Immediate c_j{true,
                        {{{12, 11, 11},
                          {11, 4, 4},
                          {10, 9, 8},
                          {8, 10, 10},
                          {7, 6, 6},
                          {6, 7, 7},
                          {5, 3, 1},
                          {2, 5, 5}}}};

} // namespace jitrig::riscv
