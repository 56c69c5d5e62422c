#pragma once

// One PowerPC instruction, as the decoder's files see it.

#include "targets/base_index_effects.hpp"
#include "targets/ppc/registers.hpp"

#include <algorithm>

namespace jitrig::ppc {

inline bool is_one_of(unsigned value, std::initializer_list<unsigned> values) {
  return std::ranges::find(values, value) != values.end();
}

struct Word : BaseIndexEffects {
  Word(const Abi& described, Address at, std::uint32_t encoding)
      : BaseIndexEffects(described, at, 4), bits(encoding) {}

  /// Bits count from the least significant, unlike in the architecture's books.
  unsigned field(unsigned first, unsigned count) const {
    return static_cast<unsigned>(bit_field(bits, first, count));
  }
  bool wide() const { return abi().address_size == 8; }

  /// Only the preserved fields of the condition register count as its value.
  void write_condition_field(unsigned number) {
    if (number >= 2 && number <= 4) {
      opaque(condition_register(abi()));
    }
  }
  /// The first 32 VSX registers overlay the floating-point ones; the rest are AltiVec's.
  void write_vsx(bool upper_bank) {
    if (!upper_bank) {
      opaque(f0 + rt);
    }
  }

  std::uint32_t bits;
  unsigned opcode = field(26, 6);
  unsigned rt = field(21, 5);
  unsigned ra = field(16, 5);
  unsigned rb = field(11, 5);
  unsigned extended = field(1, 10);
  std::int64_t immediate = sign_extend(bits, 16);
};

/// Whether it is a load or a store, whose effects it then adds.
bool decode_memory_access(Word& word);

} // namespace jitrig::ppc
