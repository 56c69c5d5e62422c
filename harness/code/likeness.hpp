// JITs patch their code, and reuse its memory. This is the one test that tells the two apart.
#pragma once

#include "targets/decoder.hpp"

namespace jitrig {

/// The closest first.
enum class Likeness : std::uint8_t {
  identical,
  patched, ///< What ran does the same to the frame, as after a call gets a new target.
  edited,  ///< Nearly all the same bytes, but another frame, as after its size is changed in place.
  other,
};

/// Code as it was when it ran.
struct RanCode {
  Address address = 0; ///< With the mode bit.
  ByteView bytes{};
  /// For each of the bytes, the size of the instruction that ran from there, or zero.
  ByteView sizes{};
};

/// `now` starts at the same address. Only the instructions that ran count for more than identity,
/// since the rest may be data, or room for later code. `frame_registers` are those whose changes
/// matter to an unwinder.
Likeness compare_code(Decoder& decoder, SlotMask frame_registers, const RanCode& ran, ByteView now);

/// The stack pointer, the frame pointer and the link register, which are all that a frame chain
/// depends on.
SlotMask chain_registers(const Abi& abi);

} // namespace jitrig
