#pragma once

#include "targets/instruction_builder.hpp"

#include <utility>

namespace jitrig {

/// Builds an `Instruction` for a machine whose register 0 is an ordinary one, except that it reads
/// as zero in an address. Registers are DWARF numbers; writes to unlisted ones are dropped.
class BaseIndexEffects {
public:
  /// Data from anywhere but a listed register's low bytes.
  static constexpr DwarfRegister other_data = ~DwarfRegister{0};

  struct Place {
    DwarfRegister base = 0; ///< Zero for none.
    std::optional<DwarfRegister> index{};
    std::int64_t offset = 0;
  };

  BaseIndexEffects(const Abi& abi, Address address, std::uint8_t size)
      : abi_(abi), address_(address), builder_{{.size = size}} {}

  Instruction& instruction() { return builder_.instruction; }
  Instruction take() { return std::move(builder_.instruction); }
  const Abi& abi() const { return abi_; }
  Address address() const { return address_; }
  Address next_address() const { return abi_.wrap(address_ + builder_.instruction.size); }

  void set_constant(DwarfRegister to, std::uint64_t value) {
    builder_.set_constant(slot(to), abi_.wrap(value));
  }
  void add_constant(DwarfRegister to, DwarfRegister from, std::int64_t value) {
    builder_.add_constant(slot(to), slot(from), value);
  }
  void add(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
    builder_.add_or_subtract(false, slot(to), slot(left), slot(right));
  }
  void subtract(DwarfRegister to, DwarfRegister left, DwarfRegister right) {
    builder_.add_or_subtract(true, slot(to), slot(left), slot(right));
  }
  void set_bits(DwarfRegister to, DwarfRegister from, std::uint64_t keep, std::uint64_t value);
  void compute(DwarfRegister to) { builder_.compute(slot(to)); }
  void opaque(DwarfRegister to) { builder_.opaque(slot(to)); }

  void load_address(DwarfRegister to, Place place);
  void load(DwarfRegister to, unsigned size, Place place) {
    builder_.load(slot(to), size, in_slots(place));
  }
  void store(DwarfRegister from, unsigned size, Place place) {
    builder_.store(slot(from), size, in_slots(place));
  }
  void store_somewhere() { builder_.store(no_slot, 0, {}); }

  void transfer(Flow flow, bool conditional = false, std::optional<Address> target = {}) {
    builder_.transfer(flow, target);
    instruction().conditional = conditional;
  }
  void unknown() { instruction().effects_known = false; }

private:
  Slot slot(DwarfRegister reg) const { return abi_.slot_of(reg); }
  InstructionBuilder::Place in_slots(Place place) const;

  const Abi& abi_;
  Address address_;
  InstructionBuilder builder_;
};

} // namespace jitrig
