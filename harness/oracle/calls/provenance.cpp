#include "harness/oracle/calls/provenance.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// A loop that stores a held value again and again must not grow the list for ever.
constexpr std::size_t max_homes = 160;

} // namespace

const Effect* stack_pointer_load(const Abi& abi, const Instruction& instruction) {
  const Slot sp = abi.slot_of(abi.stack_pointer);
  const auto load = std::ranges::find_if(instruction.effects, [&](const Effect& effect) {
    return effect.to == sp &&
           (effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::opaque ||
            effect.kind == Effect::Kind::set_constant ||
            (effect.kind == Effect::Kind::add_constant && effect.from != sp &&
             effect.from != abi.slot_of(abi.frame_pointer)));
  });
  return load != instruction.effects.end() ? &*load : nullptr;
}

void Provenance::start(SlotMask preserved, Slot link) {
  holders_ = preserved;
  moved_ = unsure_ = foreign_ = escaped_ = touched_ = homed_ = unstored_ = 0;
  home_span_ = {~Address{0}, 0};
  homes_.clear();
  hold(link, return_address_column);
}

void Provenance::forget_registers() {
  holders_ = 0;
  unsure_ = foreign_ = touched_ = all_slots;
  allow_unseen_saves();
}

void Provenance::blur() {
  unsure_ = foreign_ = ~holders_;
  touched_ = all_slots;
  allow_unseen_saves();
}

void Provenance::move_homes(Address distance) {
  for (Home& home : homes_) {
    home.address += distance;
  }
  if (!homes_.empty()) {
    home_span_ = {home_span_.begin + distance, home_span_.end + distance};
  }
}

void Provenance::normalise(SlotMask preserved) {
  moved_ &= holders_;
  touched_ &= preserved;
  escaped_ &= preserved | slot_bit(return_address_column);
  const std::array<Column, max_slots> origins = std::exchange(origins_, {});
  for_each_slot(moved_, [&](Slot slot) { origins_[slot] = origins[slot]; });
  homed_ = 0;
  home_span_ = {~Address{0}, 0};
  first_home_ = {};
  for (std::size_t index = homes_.size(); index-- != 0;) {
    const Home& home = homes_[index];
    homed_ |= slot_bit(home.origin);
    first_home_[home.origin] = static_cast<std::uint8_t>(index);
    home_span_ = {std::min(home_span_.begin, home.address),
                  std::max(home_span_.end, home.address + home.size)};
  }
}

std::size_t Provenance::hash() const {
  std::size_t hash = 0;
  for (const SlotMask mask : {holders_, moved_, unsure_, foreign_, escaped_, touched_, unstored_}) {
    hash = mix_hash(hash, mask);
  }
  for_each_slot(moved_, [&](Slot slot) { hash = mix_hash(hash, origins_[slot]); });
  for (const Home& home : homes_) {
    hash = mix_hash(hash, home.address * max_slots + home.origin);
  }
  return hash;
}

void Provenance::confirm(SlotMask restored, Slot link, Address lowest) {
  erase_homes({0, lowest});
  for_each_slot(restored, [&](Slot slot) { hold(slot, slot); });
  hold(link, return_address_column);
}

void Provenance::hold(Slot slot, Column origin) {
  if (slot >= max_slots) {
    return;
  }
  holders_ |= slot_bit(slot);
  unsure_ &= ~slot_bit(slot);
  foreign_ &= ~slot_bit(slot);
  origins_[slot] = origin;
  moved_ = origin == slot ? moved_ & ~slot_bit(slot) : moved_ | slot_bit(slot);
}

void Provenance::trust_only_lost(const Abi& abi) {
  unstored_ &= ~slot_bit(abi.slot_of(abi.stack_pointer)); // That one can be computed.
  for_each_slot(holders_, [&](Slot slot) { unstored_ &= ~slot_bit(origin_in(slot)); });
}

void Provenance::add_home(Home home) {
  unstored_ &= ~slot_bit(home.origin);
  if (homes_.size() == max_homes) {
    escaped_ |= slot_bit(home.origin);
    return;
  }
  if ((homed_ & slot_bit(home.origin)) == 0) {
    homed_ |= slot_bit(home.origin);
    first_home_[home.origin] = static_cast<std::uint8_t>(homes_.size());
  }
  home_span_ = {std::min(home_span_.begin, home.address),
                std::max(home_span_.end, home.address + home.size)};
  homes_.push_back(home);
}

void Provenance::erase_homes(AddressRange range) {
  const auto is_hit = [&](const Home& home) {
    return range.overlaps({home.address, home.address + home.size});
  };
  if (!range.overlaps(home_span_) || std::ranges::none_of(homes_, is_hit)) {
    return;
  }
  std::erase_if(homes_, is_hit);
  homed_ = 0;
  for (std::size_t index = homes_.size(); index-- != 0;) {
    homed_ |= slot_bit(homes_[index].origin);
    first_home_[homes_[index].origin] = static_cast<std::uint8_t>(index);
  }
}

SlotMask Provenance::needs(const Instruction& instruction, bool follow_memory) const {
  SlotMask needed = 0;
  for (const Effect& effect : instruction.effects) {
    const bool is_store = effect.kind == Effect::Kind::store;
    if (follow_memory ? is_store || effect.kind == Effect::Kind::load
                      : is_store && (holders_ & slot_bit(effect.from)) != 0) {
      needed |= slot_bit(effect.base) | slot_bit(effect.index);
    }
  }
  return needed;
}

void Provenance::store(const Abi& abi, const Effect& effect, const RegisterSet& before,
                       bool maybe) {
  const bool is_held = (holders_ & slot_bit(effect.from)) != 0;
  const std::optional<Address> address = effect_address(abi, effect, before);
  // No slot is named by an address of another form.
  if (effect.base != no_slot) {
    // What was only loaded is no origin that the frame has yet to store.
    const bool may_be_any = effect.from == no_slot || (foreign_ & slot_bit(effect.from)) != 0;
    // The caller's stack pointer can be computed, so it may be any value that is no other origin's.
    const SlotMask stored = is_held      ? slot_bit(origin_in(effect.from))
                            : may_be_any ? all_slots
                                         : escaped_ | slot_bit(abi.slot_of(abi.stack_pointer));
    unstored_ &= ~stored;
  }
  if (!address) {
    escaped_ |= is_held ? slot_bit(origin_in(effect.from)) : 0;
    return;
  }
  if (!maybe) {
    erase_homes({*address, *address + effect.size});
  }
  if (!is_held) {
    escaped_ |= (foreign_ & slot_bit(effect.from)) != 0 ? ~homed_ : 0;
    return;
  }
  const Column origin = origin_in(effect.from);
  const std::uint8_t size =
      origin == return_address_column ? abi.address_size : abi.registers[origin].size;
  if (effect.size >= size) {
    const Address skip = abi.byte_order == ByteOrder::big ? effect.size - size : 0;
    add_home({*address + skip, size, origin});
  }
}

void Provenance::apply(const Abi& abi, const Instruction& instruction, const RegisterSet& before,
                       bool maybe, bool follow_memory) {
  if (!instruction.effects_known) {
    allow_unseen_saves();
    unsure_ |= ~holders_;
    foreign_ |= ~holders_;
  }
  // All effects read the state before the instruction, so the copies are gathered first.
  struct Copy {
    Slot to;
    Column origin;
  };
  std::array<Copy, max_slots> copies;
  std::size_t copy_count = 0;
  const SlotMask unstored = unstored_;
  SlotMask written = 0;
  SlotMask unsure = 0;
  SlotMask foreign = 0;
  for (const Effect& effect : instruction.effects) {
    if (effect.kind == Effect::Kind::store || effect.to == no_slot) {
      continue;
    }
    Column origin = no_slot;
    if (effect.kind == Effect::Kind::add_constant && effect.value == 0) {
      origin = (holders_ & slot_bit(effect.from)) != 0 ? origin_in(effect.from) : no_slot;
      unsure |= (unsure_ & slot_bit(effect.from)) != 0 ? slot_bit(effect.to) : 0;
      foreign |= (foreign_ & slot_bit(effect.from)) != 0 ? slot_bit(effect.to) : 0;
    } else if (effect.kind == Effect::Kind::load || effect.kind == Effect::Kind::opaque) {
      const auto address = follow_memory && effect.kind == Effect::Kind::load
                               ? effect_address(abi, effect, before)
                               : std::nullopt;
      if (!address) {
        unsure |= slot_bit(effect.to);
        foreign |= effect.kind == Effect::Kind::opaque ? slot_bit(effect.to) : 0;
      } else if (home_span_.overlaps({*address, *address + effect.size})) {
        for (const Home& home : homes_) {
          const Address skip = abi.byte_order == ByteOrder::big ? effect.size - home.size : 0;
          origin =
              home.size <= effect.size && home.address == *address + skip ? home.origin : origin;
        }
      }
    }
    written |= slot_bit(effect.to);
    if (origin != no_slot && copy_count < copies.size()) {
      copies[copy_count++] = {effect.to, origin};
    }
  }
  for (const Effect& effect : instruction.effects) {
    if (effect.kind == Effect::Kind::store &&
        (follow_memory || (holders_ & slot_bit(effect.from)) != 0)) {
      store(abi, effect, before, maybe);
    }
  }
  // A vector register may have been given any origin, which no effect shows.
  const auto stores_vector = [&](const Effect& effect) {
    return effect.kind == Effect::Kind::store && effect.from == no_slot && effect.base != no_slot &&
           effect.size >= abi.address_size;
  };
  if (follow_memory && instruction.flow != Flow::call &&
      std::ranges::any_of(instruction.effects, stores_vector)) {
    escaped_ |= ~homed_;
  }
  if (!follow_memory || loads_stack_pointer(abi, instruction)) {
    unstored_ = 0; // It may take over a frame that was built elsewhere.
  } else if (instruction.flow == Flow::call) {
    unstored_ = unstored; // It stores only its return address.
  }
  if (maybe) {
    overwrite(0, written);
    return;
  }
  overwrite(written, foreign);
  unsure_ |= unsure;
  for (std::size_t i = 0; i < copy_count; ++i) {
    hold(copies[i].to, copies[i].origin);
  }
}

void Provenance::inherit(const Abi& abi, const Provenance& callee, Address lowest) {
  const SlotMask kept = callee.saved_for_caller();
  if (kept == 0) {
    return;
  }
  trust_only_lost(abi);
  for (const Home& home : callee.homes_) {
    if (home.address >= lowest && (kept & holders_ & ~homed_ & slot_bit(home.origin)) != 0) {
      add_home({home.address, home.size, origin_in(home.origin)});
    }
  }
  // It may have saved our return address too, from a register that it does not follow.
  escaped_ |= slot_bit(return_address_column) & ~homed_;
}

Slot Provenance::holder_of(Column origin) const {
  if (holds(origin, origin)) {
    return origin;
  }
  Slot holder = no_slot;
  for_each_slot(holders_ & moved_,
                [&](Slot slot) { holder = origins_[slot] == origin ? slot : holder; });
  return holder;
}

SlotMask Provenance::with_known_places(SlotMask origins) const {
  SlotMask result = 0;
  for_each_slot(origins, [&](Slot origin) {
    result |=
        (homed_ & slot_bit(origin)) != 0 || holder_of(origin) != no_slot ? slot_bit(origin) : 0;
  });
  return result;
}

bool Provenance::refutes_slowly(Column origin, const Place& place) const {
  if (place.kind == Place::Kind::memory && (unstored_ & slot_bit(origin)) != 0) {
    return true;
  }
  if (place.kind == Place::Kind::computed || (escaped_ & slot_bit(origin)) != 0) {
    return false;
  }
  if (place.kind == Place::Kind::in_register) {
    if ((unsure_ & slot_bit(place.slot)) != 0) {
      return false;
    }
  } else if (std::ranges::any_of(homes_, [&](const Home& home) {
               return home.origin == origin && home.address == place.address;
             })) {
    return false;
  }
  return (homed_ & slot_bit(origin)) != 0 || holder_of(origin) != no_slot;
}

} // namespace jitrig
