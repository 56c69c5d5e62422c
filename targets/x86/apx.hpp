#pragma once

// Intel APX, which Capstone does not know. It adds r16 to r31, which no call preserves, and two
// prefixes that can name them: REX2, and EVEX with a map of integer instructions. Most such
// instructions do what an older one does, so they are rewritten as that one.

#include "targets/bytes.hpp"

#include <optional>

namespace jitrig::x86 {

struct ApxInstruction {
  enum class Kind : std::uint8_t {
    like_older,
    push_pair, ///< Pushes `first`, and then `second`.
    pop_pair,
    writes_first, ///< An operation with a destination of its own.
    far_jump,
    unknown,
  };

  /// One of r16 to r31. r8 to r15 stand in for those in `older`.
  struct NewRegister {
    unsigned bank = 0; ///< 16 or 24, to which the stand-in's distance from r8 is added.
    Bytes variant{};   ///< `older`, with only this operand changed, which shows which one it is.
  };

  Kind kind = Kind::unknown;
  std::size_t size = 0;      ///< Of the other kinds.
  std::ptrdiff_t excess = 0; ///< How much longer it is than `older`.
  Bytes older{};             ///< It goes on past its end.
  std::vector<NewRegister> new_registers{};
  unsigned first = 0; ///< As registers are encoded.
  unsigned second = 0;
  bool has_hint = false; ///< That a push has its pop, which is the "p" of push2p.
};

/// Nothing for code that does not start with one of APX's prefixes.
std::optional<ApxInstruction> read_apx(ByteView code);

} // namespace jitrig::x86
