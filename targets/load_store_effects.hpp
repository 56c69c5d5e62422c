#pragma once

#include "targets/decoder.hpp"

#include <utility>

namespace jitrig {

/// Builds an `Instruction` for a machine whose register 0 always reads as zero. Registers are DWARF
/// numbers. Writes to register 0, and to those that the ABI does not list, are dropped.
class LoadStoreEffects {
public:
  /// The DWARF number of floating-point register 0.
  static constexpr DwarfRegister floating = 32;
  /// Data from anywhere but a whole register.
  static constexpr DwarfRegister other_data = ~DwarfRegister{0};

  LoadStoreEffects(const Abi& abi, Address address, std::uint8_t size)
      : abi_(abi), address_(address), instruction_{.size = size} {}

  Instruction& instruction() { return instruction_; }
  Instruction take() { return std::move(instruction_); }
  const Abi& abi() const { return abi_; }
  Address address() const { return address_; }
  bool is_64_bit() const { return abi_.address_size == 8; }

  void set_constant(DwarfRegister to, std::int64_t value);
  void add_constant(DwarfRegister to, DwarfRegister from, std::int64_t value);
  void add(DwarfRegister to, DwarfRegister left, DwarfRegister right);
  void subtract(DwarfRegister to, DwarfRegister left, DwarfRegister right);
  /// `to` = the 32-bit sum, sign-extended.
  void add_constant_32(DwarfRegister to, DwarfRegister from, std::int64_t value);
  void bitwise_or(DwarfRegister to, DwarfRegister left, DwarfRegister right);
  void set_bits(DwarfRegister to, DwarfRegister from, std::int64_t keep, std::int64_t value);
  /// Moves `size` bytes, which is a copy only when both registers are listed and that wide.
  void move(DwarfRegister to, DwarfRegister from, unsigned size);
  void compute(DwarfRegister to, DwarfRegister left = 0, DwarfRegister right = 0);
  void opaque(DwarfRegister to);
  void load(DwarfRegister to, unsigned size, DwarfRegister base, std::int64_t offset,
            DwarfRegister index = 0);
  void store(DwarfRegister from, unsigned size, DwarfRegister base, std::int64_t offset,
             DwarfRegister index = 0);
  void store_somewhere();

  void branch(std::int64_t distance, bool conditional);
  /// Leaves the address `distance` bytes past this instruction in `to`.
  void link(DwarfRegister to, std::int64_t distance);
  /// `changed` has a bit for each register that the kernel may write.
  void system_call(std::uint64_t changed);
  void trap() { instruction_.flow = Flow::trap; }
  void unknown() { instruction_.effects_known = false; }

private:
  Slot operand(DwarfRegister reg) const { return reg == 0 ? no_slot : abi_.slot_of(reg); }
  void write(DwarfRegister to, Effect effect);

  const Abi& abi_;
  Address address_;
  Instruction instruction_;
};

} // namespace jitrig
