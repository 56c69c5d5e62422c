#pragma once

#include "harness/explain/lint/linter.hpp"
#include "targets/decoder.hpp"

#include <set>

namespace jitrig {

/// The most code of one object that is decoded: about a million instructions.
constexpr std::uint64_t max_decoded_code = std::uint64_t{4} << 20U;

/// The code of one FDE or function, read when a check first needs it.
class CodeReader {
public:
  /// `budget` is the bytes that may still be decoded in this object.
  CodeReader(const Linter& linter, AddressRange range, std::uint64_t& budget);

  /// False when the code is absent, its instruction set is unknown, or the budget is spent.
  bool load();
  bool was_needed_in_vain() const { return loaded_ == false; }
  bool is_over_budget() const { return is_over_budget_; }

  /// Those of `starts` that lie within an instruction. Only code that is certain to be code counts:
  /// what follows a start or a branch's target, up to an unconditional jump. It loads the code if
  /// alignment does not tell, and `may_read` allows.
  std::vector<Address> misaligned_or_inside(const std::vector<Address>& starts,
                                            bool may_read = true);
  /// Whether the byte before an address only qualifies the instruction there.
  bool follows_prefix(Address address);
  /// Whether an instruction may store the register, or load it from the frame: GCC for PowerPC
  /// leaves it to the unwinder to fill the slots of those that carry an exception.
  bool may_have_slot(DwarfRegister reg);

private:
  std::optional<Instruction> decode(Address address);
  std::vector<Address> inside_instructions(const std::vector<Address>& starts);

  const Linter& linter_;
  AddressRange range_;
  std::uint64_t& budget_;
  std::optional<bool> loaded_;
  bool is_over_budget_ = false;
  std::uint8_t mode_ = 0;
  Bytes from_memory_;
  ByteView code_;
  std::optional<std::set<Slot>> with_slots_;
};

/// What the size of each instruction at an address is a multiple of.
std::uint8_t instruction_unit(const ObjectFile& object, Address address);

} // namespace jitrig
