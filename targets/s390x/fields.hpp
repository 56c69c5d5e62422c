#pragma once

// One s390x instruction, as the decoder's files see it.

#include "targets/base_index_effects.hpp"
#include "targets/s390x/registers.hpp"

namespace jitrig::s390x {

struct Fields : BaseIndexEffects {
  Fields(const Abi& described, Address at, ByteView code);

  /// Bits count from the start of the instruction, as in the Principles of Operation.
  unsigned field(unsigned start, unsigned count) const {
    return static_cast<unsigned>(bit_field(bits, 48 - start - count, count));
  }
  std::int64_t signed_field(unsigned start, unsigned count) const {
    return sign_extend(field(start, count), count);
  }
  /// The first storage operand.
  Place place() const;

  std::uint64_t bits; ///< Padded to six bytes.
  /// The first byte, then any further part of the opcode: 0x0700 is bcr, and 0xa70b is aghi.
  unsigned opcode;
  unsigned first = field(8, 4);
  unsigned second = field(12, 4);
};

/// Enough of an instruction's text for `add_other_effects`, for some that Capstone may not know.
std::optional<std::string> text_without_capstone(const Fields& fields);

/// Adds the effects of an instruction that has no bearing on frames, from Capstone's text.
void add_other_effects(Fields& fields, std::string_view text);

} // namespace jitrig::s390x
