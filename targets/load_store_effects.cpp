#include "targets/load_store_effects.hpp"

namespace jitrig {

void LoadStoreEffects::write(DwarfRegister to, Effect effect) {
  effect.to = operand(to);
  if (effect.to != no_slot) {
    instruction_.effects.push_back(effect);
  }
}

void LoadStoreEffects::set_constant(DwarfRegister to, std::int64_t value) {
  write(to, {.kind = Effect::Kind::set_constant,
             .value = static_cast<std::int64_t>(abi_.wrap(static_cast<Address>(value)))});
}

void LoadStoreEffects::add_constant(DwarfRegister to, DwarfRegister from, std::int64_t value) {
  if (from == 0) {
    set_constant(to, value);
  } else {
    write(to, {.kind = Effect::Kind::add_constant, .from = operand(from), .value = value});
  }
}

void LoadStoreEffects::add(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
  if (left == 0 || right == 0) {
    add_constant(to, left | right, 0);
  } else {
    write(to, {.kind = Effect::Kind::add, .from = operand(left), .index = operand(right)});
  }
}

void LoadStoreEffects::subtract(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
  if (right == 0) {
    add_constant(to, left, 0);
  } else if (left == 0) {
    compute(to, right);
  } else {
    write(to, {.kind = Effect::Kind::subtract, .from = operand(left), .index = operand(right)});
  }
}

void LoadStoreEffects::add_constant_32(DwarfRegister to, DwarfRegister from, std::int64_t value) {
  if (from == 0 || !is_64_bit()) {
    add_constant(to, from, value);
  } else {
    // The size marks it as this sum, with which compilers build the constants of large frames.
    write(to, {.kind = Effect::Kind::compute, .from = operand(from), .size = 4, .value = value});
  }
}

void LoadStoreEffects::bitwise_or(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
  if (left == 0 || right == 0) {
    add(to, left, right);
  } else {
    compute(to, left, right);
  }
}

void LoadStoreEffects::set_bits(DwarfRegister to, DwarfRegister from, std::int64_t keep,
                                std::int64_t value) {
  if (from == 0) {
    set_constant(to, value);
  } else if (keep == -1 && value == 0) {
    add_constant(to, from, 0);
  } else {
    write(to, {.kind = Effect::Kind::set_bits,
               .from = operand(from),
               .value = value,
               .keep = static_cast<std::uint64_t>(keep)});
  }
}

void LoadStoreEffects::move(DwarfRegister to, DwarfRegister from, unsigned size) {
  const Slot source = abi_.slot_of(from);
  const Slot destination = abi_.slot_of(to);
  if (source == no_slot || destination == no_slot || abi_.registers[source].size != size ||
      abi_.registers[destination].size != size) {
    opaque(to);
  } else {
    add_constant(to, from, 0);
  }
}

void LoadStoreEffects::compute(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
  write(to, {.kind = Effect::Kind::compute, .from = operand(left), .index = operand(right)});
}

void LoadStoreEffects::opaque(DwarfRegister to) { write(to, {.kind = Effect::Kind::opaque}); }

void LoadStoreEffects::load(DwarfRegister to, unsigned size, DwarfRegister base,
                            std::int64_t offset, DwarfRegister index) {
  write(to, {.kind = Effect::Kind::load,
             .base = abi_.slot_of(base),
             .index = operand(index),
             .size = static_cast<std::uint16_t>(size),
             .value = offset});
}

void LoadStoreEffects::store(DwarfRegister from, unsigned size, DwarfRegister base,
                             std::int64_t offset, DwarfRegister index) {
  instruction_.effects.push_back({.kind = Effect::Kind::store,
                                  .from = operand(from),
                                  .base = abi_.slot_of(base),
                                  .index = operand(index),
                                  .size = static_cast<std::uint16_t>(size),
                                  .value = offset});
}

void LoadStoreEffects::store_somewhere() {
  instruction_.effects.push_back({.kind = Effect::Kind::store});
}

void LoadStoreEffects::branch(std::int64_t distance, bool conditional) {
  instruction_.flow = Flow::jump;
  instruction_.conditional = conditional;
  instruction_.target = abi_.wrap(address_ + static_cast<Address>(distance));
}

void LoadStoreEffects::link(DwarfRegister to, std::int64_t distance) {
  set_constant(to, static_cast<std::int64_t>(address_ + static_cast<Address>(distance)));
}

void LoadStoreEffects::system_call(std::uint64_t changed) {
  instruction_.flow = Flow::system_call;
  for (DwarfRegister reg = 1; reg < floating; ++reg) {
    if (bit_field(changed, reg, 1) != 0) {
      opaque(reg);
    }
  }
}

} // namespace jitrig
