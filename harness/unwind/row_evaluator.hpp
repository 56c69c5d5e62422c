#pragma once

#include "harness/unwind/unwinder.hpp"

#include <cstring>

namespace jitrig {

/// A slot, or one of the two things that a row describes beside registers.
using Column = Slot;
constexpr Column cfa_column = 62;
constexpr Column return_address_column = 63;

/// What a caller still has with no rule for it: the callee-saved registers, and those that describe
/// the machine rather than a frame, such as AArch64's vg.
SlotMask carried_slots(const Abi& abi);

/// Where a rule led.
struct Place {
  enum class Kind : std::uint8_t { computed, memory, in_register };

  Kind kind = Kind::computed;
  Slot slot = no_slot;
  Address address = 0;
};

/// What a row recovers. A register outside `PreparedRow::ruled` is not mentioned.
struct Recovered {
  Address cfa = 0;
  /// By column. The stack pointer is always tried, and the return address is as it was stored.
  RegisterSet values{};
  std::array<Place, max_slots> places{};
  /// Columns whose rule needs a register that has no value, or memory that cannot be read.
  SlotMask lack_register = 0;
  SlotMask lack_memory = 0;
  /// The lowest address that a rule read.
  Address lowest_read = 0;
  /// Why the CFA, or else the return address, has no value.
  std::optional<UnwindStop> stop{};
};

/// A row with its registers looked up once, for evaluation at every instruction.
class PreparedRow {
public:
  struct Step {
    RegisterRule::Kind kind = RegisterRule::Kind::undefined;
    Column column = no_slot;
    Slot source = no_slot;
    std::uint8_t size = 0;
    std::uint8_t shift = 0;
    bool is_part = false;
    std::int32_t rule = -1; ///< An index into the row's rules.
    std::int64_t offset = 0;
    std::uint64_t bits = ~std::uint64_t{0};
  };

  /// Whole registers at an offset from the CFA, which lie between the two offsets.
  struct Saves {
    std::vector<Step> steps{};
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  PreparedRow(const Abi& abi, Row row);

  const Row& row() const { return row_; }
  /// The registers that evaluation may read.
  SlotMask inputs() const { return inputs_; }
  /// The registers that have a rule other than "unchanged".
  SlotMask ruled() const { return ruled_; }
  /// The rule for a column other than the CFA's; null for none. For parts, the first one's.
  const RegisterRule* rule_for(Column column) const;

  /// Whether the CFA is a register plus an offset, and `saves` holds all the rules. Most rows are
  /// so.
  bool is_plain() const { return is_plain_; }
  Slot cfa_slot() const { return cfa_slot_; }
  const Saves& saves() const { return saves_; }
  /// Where they start, if there are any and the CFA is a known register plus an offset.
  std::optional<Address> saves_address(const RegisterSet& registers) const {
    if (saves_.steps.empty() || !row_.cfa.expression.empty() || !registers.has(cfa_slot_)) {
      return std::nullopt;
    }
    return abi_->wrap(registers.values[cfa_slot_] +
                      static_cast<Address>(row_.cfa.offset + saves_.begin));
  }
  const std::vector<Step>& other_steps() const { return others_; }
  /// Whether an expression may give another result at each instruction, as a PLT's does.
  bool depends_on_pc() const { return depends_on_pc_; }
  /// The register that holds the return address of a plain row; `no_slot` where it is saved.
  Slot return_holder() const { return return_holder_; }

  /// `cfa`, when given, replaces the row's own.
  void evaluate(const RegisterSet& registers, Address pc, Memory& memory, Recovered& out,
                std::optional<Address> cfa = std::nullopt) const;
  /// Where execution resumes, given the return address as it was stored.
  Address resume_address(std::uint64_t stored) const {
    return abi_->wrap((stored & ~ignored_return_bits_) + return_offset_);
  }

private:
  void add_step(Step step, const RegisterRule& rule);
  std::optional<Address> evaluate_cfa(const RegisterSet& registers, Address pc, Memory& memory,
                                      Recovered& out) const;
  void evaluate_step(const Step& step, const RegisterSet& registers, Address pc, Memory& memory,
                     Recovered& out) const;

  const Abi* abi_;
  Row row_;
  Slot cfa_slot_;
  Slot sp_slot_;
  SlotMask inputs_ = 0;
  SlotMask ruled_ = 0;
  bool is_plain_ = false;
  bool depends_on_pc_ = false;
  Slot return_holder_ = no_slot;
  std::uint64_t ignored_return_bits_;
  Address return_offset_;
  Saves saves_;
  std::vector<Step> others_;
};

} // namespace jitrig
