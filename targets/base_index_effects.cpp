#include "targets/base_index_effects.hpp"

namespace jitrig {

void BaseIndexEffects::set_bits(DwarfRegister to, DwarfRegister from, std::uint64_t keep,
                                std::uint64_t value) {
  if (value == 0 && abi_.wrap(~keep) == 0) {
    add_constant(to, from, 0);
  } else {
    builder_.set_bits(slot(to), slot(from), keep, value);
  }
}

void BaseIndexEffects::load_address(DwarfRegister to, Place place) {
  if (place.base == 0 && !place.index) {
    set_constant(to, static_cast<std::uint64_t>(place.offset));
  } else if (place.base == 0 || !place.index) {
    add_constant(to, place.index.value_or(place.base), place.offset);
  } else if (place.offset == 0) {
    add(to, place.base, *place.index);
  } else {
    compute(to);
  }
}

InstructionBuilder::Place BaseIndexEffects::in_slots(Place place) const {
  const Slot index = slot(place.index.value_or(other_data));
  if (place.base == 0) {
    return {.base = index, .offset = place.offset};
  }
  return {.base = slot(place.base), .offset = place.offset, .index = index};
}

} // namespace jitrig
