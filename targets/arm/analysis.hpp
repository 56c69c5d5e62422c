#pragma once

// Effects come from the encoding itself, and only the text from Capstone, whose account of
// write-back and post-indexing differs between versions and whose Thumb decoding depends on what it
// decoded before. The groups follow the instruction set encoding chapters of the Arm ARM.

#include "targets/arm/registers.hpp"
#include "targets/instruction_builder.hpp"

namespace jitrig::arm {

/// The operations that the two instruction sets share. Registers are r0-r15 by number, and `word`
/// has a 32-bit Thumb instruction's first half on top.
class Analysis : protected InstructionBuilder {
public:
  Analysis(const Abi& abi, std::uint32_t word, Address address, std::uint8_t size)
      : InstructionBuilder{{.size = size}}, abi_(abi), word_(word), address_(address) {}

protected:
  enum class Operation : std::uint8_t {
    add,
    subtract,
    move,
    move_not,
    bitwise_and,
    bitwise_or,
    bit_clear,
    with_carry,
    compare, ///< Writes only the flags.
    other,
  };

  /// A constant, an unshifted register, or (with neither) something else.
  struct Operand {
    std::optional<std::uint32_t> constant{};
    std::optional<unsigned> reg{};
  };

  struct Addressing {
    unsigned base = 0;
    Operand offset{};
    bool up = true;
    bool before = true;
    bool write_back = false;
  };

  struct Data {
    bool loads = false;
    unsigned size = 4;
    bool sign_extends = false;
  };

  void process(Operation operation, unsigned rd, unsigned rn, Operand operand);
  void move_top(unsigned rd, std::uint32_t value);
  void transfer_one(Data data, unsigned rt, const Addressing& addressing);
  void transfer_two(bool loads, unsigned rt, unsigned rt2, const Addressing& addressing);
  /// `registers` has one bit each. The offset of `addressing` is not used.
  void transfer_many(bool loads, std::uint32_t registers, Addressing addressing);
  /// ldm and stm, whose 32-bit encodings agree.
  void load_or_store_multiple();
  /// `distance` counts from the value that pc reads as.
  void branch(std::int64_t distance, bool conditional = false);
  void call(std::optional<Address> target);
  void exchange(bool links, unsigned rm);
  void supervisor_call();

  // In vector_analysis.cpp. The low 24 bits of these encodings agree.
  void coprocessor();
  void simd_data();
  void simd_load_or_store();

  bool is(std::uint32_t mask, std::uint32_t pattern) const { return (word_ & mask) == pattern; }
  std::uint32_t field(unsigned first, unsigned count) const {
    return static_cast<std::uint32_t>(bit_field(word_, first, count));
  }
  bool bit(unsigned place) const { return field(place, 1) != 0; }
  /// The number of the register whose field starts at bit `first`.
  unsigned reg(unsigned first) const { return field(first, 4); }
  static Slot slot(unsigned number) { return number >= pc ? no_slot : static_cast<Slot>(number); }
  bool is_thumb() const { return address_ % 2 == 1; }
  std::uint32_t pc_value() const {
    return static_cast<std::uint32_t>(abi_.without_mode(address_) + (is_thumb() ? 4 : 8));
  }

private:
  void process_constant(Operation operation, Slot to, unsigned rn, std::uint32_t value);
  void process_register(Operation operation, Slot to, unsigned rn, unsigned rm);
  Place resolve(const Addressing& addressing);

  void floating_load_or_store();
  void floating_data();
  void move_to_floating();
  /// The numbers of the registers with four bits at `first` and a fifth at `extra`.
  unsigned double_at(unsigned first, unsigned extra) const;
  unsigned single_at(unsigned first, unsigned extra) const;
  Slot double_slot(unsigned number) const { return abi_.slot_of(d0 + number); }

  const Abi& abi_;
  std::uint32_t word_;
  Address address_;
};

Instruction analyse_a32(const Abi& abi, std::uint32_t word, Address address);
Instruction analyse_t16(const Abi& abi, std::uint32_t word, Address address);
Instruction analyse_t32(const Abi& abi, std::uint32_t word, Address address);

} // namespace jitrig::arm
