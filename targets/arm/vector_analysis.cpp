// VFP, Advanced SIMD and the other coprocessors. Only d8-d15 are listed registers, so a write to
// half of one makes it opaque.

#include "targets/arm/analysis.hpp"

#include <algorithm>
#include <array>

namespace jitrig::arm {

void Analysis::coprocessor() {
  const bool floating = field(9, 3) == 5;
  const bool moves_two = is(0x0fe00000, 0x0c400000);
  const bool moves_one = is(0x0f000010, 0x0e000010);
  if ((moves_two || moves_one) && bit(20)) { // To integer registers, or to the flags.
    opaque(slot(reg(12)));
    opaque(moves_two ? slot(reg(16)) : no_slot);
  } else if (!floating) {
    instruction.effects_known = (moves_two || moves_one) && field(9, 3) == 7; // mcr and mcrr
  } else if (moves_two) {
    opaque(double_slot(bit(8) ? double_at(0, 5) : single_at(0, 5) / 2));
    opaque(bit(8) ? no_slot : double_slot((single_at(0, 5) + 1) / 2));
  } else if (moves_one) {
    move_to_floating();
  } else if (bit(25)) {
    floating_data();
  } else if (field(28, 4) != 15) {
    floating_load_or_store();
  } else {
    instruction.effects_known = false;
  }
}

void Analysis::move_to_floating() {
  if (bit(8)) { // To a lane, or vdup.
    opaque(double_slot(double_at(16, 7)));
    opaque(bit(23) && bit(21) ? double_slot(double_at(16, 7) + 1) : no_slot);
  } else if (field(21, 3) == 0) { // Otherwise vmsr.
    opaque(double_slot(single_at(16, 7) / 2));
  }
}

void Analysis::floating_load_or_store() {
  const bool doubles = bit(8);
  const bool one = bit(24) && !bit(21); // vldr or vstr
  const std::int64_t bytes = std::int64_t{4} * field(0, 8);
  const Slot base = slot(reg(16));
  if (bit(21)) {
    add_constant(base, base, bit(23) ? bytes : -bytes);
  }
  const std::int64_t upwards = one ? bytes : 0;
  Place place{base, bit(23) ? upwards : -bytes};
  const unsigned size = doubles ? 8 : 4;
  const unsigned count = one ? 1 : field(0, 8) * 4 / size;
  for (unsigned i = 0; i < count; ++i, place = place.plus(size)) {
    const Slot data = double_slot(doubles ? double_at(12, 22) + i : (single_at(12, 22) + i) / 2);
    if (bit(20)) {
      doubles ? load(data, size, place) : opaque(data);
    } else {
      store(doubles ? data : no_slot, size, place);
    }
  }
}

void Analysis::floating_data() {
  bool writes_double = bit(8);
  if (is(0x00b00040, 0x00b00040)) { // The operations with one source.
    const unsigned operation = field(16, 4);
    const bool since_armv8 = field(28, 4) == 15;
    if (since_armv8) {
      writes_double = writes_double && operation < 12;
    } else if (operation == 0 && !bit(7) && writes_double) { // vmov
      copy(double_slot(double_at(12, 22)), double_slot(double_at(0, 5)));
    } else if (operation == 4 || operation == 5) { // vcmp
      return;
    } else if (operation == 7 && bit(7)) { // Between single and double.
      writes_double = !writes_double;
    } else if (operation == 3 || operation == 9 || operation == 12 || operation == 13) {
      writes_double = false; // To a half or to an integer.
    }
  }
  opaque(double_slot(writes_double ? double_at(12, 22) : single_at(12, 22) / 2));
}

void Analysis::simd_data() {
  // Among the widening and narrowing forms, take any even register for the start of a quadword.
  const bool quadword = bit(23) || bit(6);
  const bool permutes = is(0x00b30e10, 0x00b20000); // vswp, vtrn, vuzp and vzip write both.
  for (const unsigned number :
       {double_at(12, 22), permutes ? double_at(0, 5) : double_at(12, 22)}) {
    opaque(double_slot(number));
    opaque(quadword ? double_slot(number | 1U) : no_slot);
  }
}

void Analysis::simd_load_or_store() {
  constexpr std::array<unsigned, 16> whole_counts{4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2};
  constexpr std::array<unsigned, 16> whole_spans{4, 7, 4, 4, 3, 5, 3, 1, 2, 3, 2};
  unsigned size = whole_counts.at(field(8, 4)) * 8;
  unsigned span = whole_spans.at(field(8, 4));
  if (bit(23)) { // One lane, or one element to all lanes. The registers may be two apart.
    const unsigned count = field(8, 2) + 1;
    const bool to_all = field(10, 2) == 3;
    size = count << (to_all ? std::min(field(6, 2), 2U) : field(10, 2));
    span = to_all && count == 1 ? 1 + field(5, 1) : count * 2 - 1;
  }
  const Slot base = slot(reg(16));
  if (reg(0) != pc) {
    reg(0) == sp ? add_constant(base, base, size)
                 : add_or_subtract(false, base, base, slot(reg(0)));
  }
  if (!bit(21)) {
    store(no_slot, size, {base});
    return;
  }
  for (unsigned i = 0; i < span; ++i) {
    opaque(double_slot(double_at(12, 22) + i));
  }
}

unsigned Analysis::double_at(unsigned first, unsigned extra) const {
  return field(extra, 1) * 16 + field(first, 4);
}

unsigned Analysis::single_at(unsigned first, unsigned extra) const {
  return field(first, 4) * 2 + field(extra, 1);
}

} // namespace jitrig::arm
