#pragma once

// The frame of a machine that has a link register and no push, from the CFA downwards:
//
//   return address, frame pointer, integer saves, floating-point saves | locals | linkage area

#include "targets/assembler.hpp"

namespace jitrig {

/// Builds frames, and reaches distant operands, from a family's plain instructions.
class LoadStoreAssembler : public Assembler {
public:
  void prologue(const FrameRequest& request) override;
  void grow_frame(std::int32_t bytes) override;
  void allocate(DwarfRegister bytes) override;
  MemoryOperand locals() const override;

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override;
  void add(DwarfRegister to, DwarfRegister addend) override { add_registers(to, to, addend); }
  void load_word(DwarfRegister to, MemoryOperand from) override;
  void store_word(DwarfRegister from, MemoryOperand to) override;
  void store_32_bits(DwarfRegister from, MemoryOperand to) override;
  void load_floating(DwarfRegister to, MemoryOperand from) override;
  void read_link(DwarfRegister to) override { add_constant(to, *abi().link_register, 0); }
  void write_link(DwarfRegister from) override { add_constant(*abi().link_register, from, 0); }

protected:
  enum class Access : std::uint8_t {
    load_32,
    load_64,
    store_32,
    store_64,
    load_double,
    store_double
  };

  /// `temporary` is caller-saved and no scratch register. Immediates are signed.
  LoadStoreAssembler(const Abi& abi, Address origin, DwarfRegister temporary,
                     unsigned immediate_bits)
      : Assembler(abi, origin), temporary_(temporary), immediate_bits_(immediate_bits) {}

  // One instruction each, at the width of an address. Immediates fit.
  virtual void add_immediate(DwarfRegister to, DwarfRegister from, std::int32_t value) = 0;
  virtual void add_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) = 0;
  virtual void subtract_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) = 0;
  virtual void access_near(Access kind, DwarfRegister reg, MemoryOperand memory) = 0;

  /// Pops the last `bytes` of the frame, which one immediate holds, and returns or jumps.
  virtual void pop_and_leave(std::int32_t bytes, std::optional<Address> callee);

  void leave(std::optional<Address> callee) override;
  bool is_64_bit() const { return abi().address_size == 8; }

  /// The machine's number for a register. Throws when it is not of that bank.
  std::uint32_t integer_number(DwarfRegister reg) const;
  std::uint32_t floating_number(DwarfRegister reg) const;
  std::uint32_t number_in(Access kind, DwarfRegister reg) const;
  /// Into consecutive registers.
  void load_system_call_constants(DwarfRegister first, std::span<const std::uint64_t> constants);
  /// `to` less `from`. Throws unless it fits in `bits`.
  static std::uint64_t distance_within(Address from, Address to, unsigned bits);
  /// Sets bits of the 4-byte instruction at the start of `code`.
  static void set_instruction_bits(const Abi& abi, std::span<std::uint8_t> code,
                                   std::uint64_t bits);

private:
  struct Save {
    DwarfRegister reg = 0;
    std::int32_t below_cfa = 0;
    bool is_double = false;
  };

  void lay_out(const FrameRequest& request);
  void describe(const Save& save, FrameEvent::Kind kind);
  void set_up_frame_pointer(std::int32_t below_cfa);
  void access(Access kind, DwarfRegister reg, MemoryOperand memory);

  DwarfRegister temporary_;
  unsigned immediate_bits_;
  std::vector<Save> saves_;
  // Distances below the CFA.
  std::int32_t saves_depth_ = 0;
  std::int32_t locals_depth_ = 0;
  std::int32_t sp_depth_ = 0; ///< Without what `allocate` added.
  std::optional<std::int32_t> frame_pointer_depth_;
};

} // namespace jitrig
