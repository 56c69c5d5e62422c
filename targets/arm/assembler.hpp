#pragma once

// A frame, from the top: pushed integer registers, pushed doubles, locals. Thumb's frame pointer is
// r7, so with one the registers above it get a push of their own, which keeps r7 next to lr.

#include "targets/arm/registers.hpp"
#include "targets/assembler.hpp"

#include <memory>

namespace jitrig::arm {

/// What the two instruction sets share: the frame, and the encodings that differ only in how their
/// halves are ordered.
class ArmAssembler : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override;
  void prologue(const FrameRequest& request) override;
  void grow_frame(std::int32_t bytes) override { lower_stack(bytes); }
  void allocate(DwarfRegister bytes) override;
  MemoryOperand locals() const override;

  void load_constant(DwarfRegister to, std::uint64_t value) override;
  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override;
  void add(DwarfRegister to, DwarfRegister addend) override;
  void load_word(DwarfRegister to, MemoryOperand from) override;
  void store_word(DwarfRegister from, MemoryOperand to) override;
  void store_32_bits(DwarfRegister from, MemoryOperand to) override { store_word(from, to); }
  void load_floating(DwarfRegister to, MemoryOperand from) override;
  void branch_if_zero(DwarfRegister value, Label to) override;
  void branch_unless_zero(DwarfRegister value, Label to) override;
  void jump(Address to) override;
  void read_link(DwarfRegister to) override { move(to, lr); }
  void write_link(DwarfRegister from) override { move(lr, from); }
  void system_call(std::uint32_t call_number, std::span<const std::uint64_t> constants) override;

protected:
  /// One bit for each of r0-r15.
  using RegisterSet = std::uint32_t;

  // One instruction each. Those that return false have no encoding for these operands.
  virtual void move(DwarfRegister to, DwarfRegister from) = 0;
  virtual void move_half(DwarfRegister to, std::uint16_t value, bool top) = 0;
  virtual bool add_immediate(bool subtract, DwarfRegister to, DwarfRegister from,
                             std::uint32_t value) = 0;
  virtual void add_register(bool subtract, DwarfRegister to, DwarfRegister from,
                            DwarfRegister addend) = 0;
  virtual bool access_word(bool load, DwarfRegister reg, MemoryOperand memory) = 0;
  virtual void push_or_pop(bool pop, RegisterSet registers) = 0;
  /// To code in this instruction set.
  virtual void branch_to(Address to) = 0;
  virtual void supervisor_call() = 0;
  virtual void put_32(std::uint32_t instruction) = 0;
  /// Two instructions.
  virtual void compare_and_branch(DwarfRegister value, std::uint32_t condition, Label to) = 0;

  /// The number of r0-r14. Throws for any other register.
  static std::uint32_t number(DwarfRegister reg);
  /// `to` less `from`. Throws unless it fits in `bits`.
  static std::uint32_t distance_within(Address from, Address to, unsigned bits);

private:
  /// One push or vpush, in ascending order.
  using Push = std::vector<DwarfRegister>;

  void leave(std::optional<Address> callee) override;
  void lay_out(const FrameRequest& request);
  void transfer(const Push& push, bool pop, bool returns = false);
  void access(bool load, DwarfRegister reg, MemoryOperand memory);
  void lower_stack(std::int64_t bytes);
  void note_stack_move(std::int64_t bytes);
  bool frame_saves(DwarfRegister reg) const;
  /// Below the CFA. The saved lr is the frame's top word.
  std::int64_t frame_pointer_depth() const { return 4 + abi().frame_chain->return_address_offset; }
  void borrow_r4(bool give_back);
  void borrow_r7(bool give_back);

  std::vector<Push> pushes_;
  bool cfa_on_fp_ = false;
  // Distances below the CFA.
  std::int64_t depth_ = 0; ///< Of sp, run-time allocations apart.
  std::int64_t pushed_depth_ = 0;
  std::int64_t locals_depth_ = 0;
};

std::unique_ptr<Assembler> make_a32_assembler(const Abi& abi, Address origin);
std::unique_ptr<Assembler> make_t32_assembler(const Abi& abi, Address origin);

} // namespace jitrig::arm
