#pragma once

#include "targets/decoder.hpp"

namespace jitrig {

/// Collects a decoder's effects. `no_slot` stands for any register that the ABI does not list: a
/// write to one is dropped, and a value made from one is opaque.
struct InstructionBuilder {
  Instruction instruction{};

  void add_constant(Slot to, Slot from, std::int64_t value) {
    derive({.kind = Effect::Kind::add_constant, .to = to, .from = from, .value = value});
  }
  void copy(Slot to, Slot from) { add_constant(to, from, 0); }
  void set_constant(Slot to, std::uint64_t value) {
    write(
        {.kind = Effect::Kind::set_constant, .to = to, .value = static_cast<std::int64_t>(value)});
  }
  void add_or_subtract(bool subtract, Slot to, Slot from, Slot index) {
    derive({.kind = subtract ? Effect::Kind::subtract : Effect::Kind::add,
            .to = to,
            .from = index == no_slot ? no_slot : from,
            .index = index});
  }
  void set_bits(Slot to, Slot from, std::uint64_t keep, std::uint64_t value) {
    derive({.kind = Effect::Kind::set_bits,
            .to = to,
            .from = from,
            .value = static_cast<std::int64_t>(value),
            .keep = keep});
  }
  void compute(Slot to) { write({.kind = Effect::Kind::compute, .to = to}); }
  void opaque(Slot to) { write({.kind = Effect::Kind::opaque, .to = to}); }

  /// An address. Without a base, it is one that effects cannot express.
  struct Place {
    Slot base = no_slot;
    std::int64_t offset = 0;
    Slot index = no_slot;

    Place plus(std::int64_t bytes) const { return {base, offset + bytes, index}; }
  };

  void load(Slot to, unsigned size, Place place) {
    place.base == no_slot ? opaque(to)
                          : write(access(Effect::Kind::load, to, no_slot, size, place));
  }
  void load_pc(unsigned size, Place place) {
    if (place.base != no_slot) {
      instruction.effects.push_back(access(Effect::Kind::load, no_slot, no_slot, size, place));
    }
  }
  void store(Slot from, unsigned size, Place place) {
    instruction.effects.push_back(
        access(Effect::Kind::store, no_slot, from, size, place.base == no_slot ? Place{} : place));
  }

  void transfer(Flow flow, std::optional<Address> target = {}) {
    instruction.flow = flow;
    instruction.target = target;
  }

private:
  static Effect access(Effect::Kind kind, Slot to, Slot from, unsigned size, Place place) {
    return {kind,        to, from, place.base, place.index, static_cast<std::uint16_t>(size),
            place.offset};
  }
  void derive(const Effect& effect) { effect.from == no_slot ? opaque(effect.to) : write(effect); }

  /// The first write to a register wins, so that a decoder can state what it knows best first.
  void write(const Effect& effect) {
    for (const Effect& earlier : instruction.effects) {
      if (earlier.to == effect.to) {
        return;
      }
    }
    if (effect.to != no_slot) {
      instruction.effects.push_back(effect);
    }
  }
};

} // namespace jitrig
