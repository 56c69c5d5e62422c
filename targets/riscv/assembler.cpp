#include "targets/load_store_assembler.hpp"
#include "targets/riscv/family.hpp"
#include "targets/riscv/immediates.hpp"
#include "targets/riscv/registers.hpp"

namespace jitrig::riscv {
namespace {

/// Compresses what shapes a frame, as compilers do, so that rows change at 2-byte boundaries.
class RiscvAssembler final : public LoadStoreAssembler {
public:
  RiscvAssembler(const Abi& abi, Address origin) : LoadStoreAssembler(abi, origin, t1, 12) {}

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles{
        .scratch = {a0, a0 + 4, a0 + 5},
        .integer_saves = {9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27},
        .floating_saves = {40, 41, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59}};
    return roles;
  }

  void nop() override { compressed(0x0001); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const std::int64_t number = sign_extend(value, abi().address_size * 8U);
    const std::int64_t low = sign_extend(value, 12);
    if (number == low) {
      add_immediate(to, zero, static_cast<std::int32_t>(low));
      return;
    }
    const auto high = static_cast<std::int64_t>(value - static_cast<std::uint64_t>(low));
    if (!is_64_bit() || fits_signed(high, 32)) {
      word(lui | rd(to) | u_type.encode(high));
    } else {
      load_constant(to, static_cast<std::uint64_t>(high >> 12));
      word(slli | rd(to) | rs1(to) | i_type.encode(12));
    }
    if (low != 0) {
      add_immediate(to, to, static_cast<std::int32_t>(low));
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      const std::int64_t distance = reach(from, target, 31);
      set_instruction_bits(abi, code, upper_part(distance));
      set_instruction_bits(abi, code.subspan(4), i_type.encode(distance));
    });
    word(auipc | rd(to));
    word(addi | rd(to) | rs1(to));
  }

  void branch(Label to) override {
    refer_to(to, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      set_instruction_bits(abi, code, j_type.encode(reach(from, target, 21)));
    });
    word(jal);
  }
  void branch_if_zero(DwarfRegister value, Label to) override { branch_on(beq, value, to); }
  void branch_unless_zero(DwarfRegister value, Label to) override { branch_on(bne, value, to); }

  void call(Address callee) override { transfer(ra, callee); }
  void jump(Address to) override { transfer(zero, to); }
  void call_register(DwarfRegister callee) override { compressed(0x9002 | rd(callee)); } // c.jalr
  void jump_register(DwarfRegister to) override { compressed(0x8002 | rd(to)); }         // c.jr

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    load_system_call_constants(a0 + 1, constants);
    load_constant(a7, number);
    word(ecall);
  }

  void illegal_instruction() override { compressed(0); }

private:
  enum : std::uint32_t {
    addi = 0x13,
    slli = 0x1013,
    auipc = 0x17,
    add_op = 0x33,
    sub_op = 0x40000033,
    lui = 0x37,
    beq = 0x63,
    bne = 0x1063,
    jalr = 0x67,
    jal = 0x6f,
    ecall = 0x73,
  };

  void word(std::uint32_t instruction) { emit(instruction, 4, ByteOrder::little); }
  void compressed(std::uint32_t instruction) { emit(instruction, 2, ByteOrder::little); }
  std::uint32_t rd(DwarfRegister reg) const { return integer_number(reg) << 7U; }
  std::uint32_t rs1(DwarfRegister reg) const { return integer_number(reg) << 15U; }
  std::uint32_t rs2(DwarfRegister reg) const { return integer_number(reg) << 20U; }

  static std::int64_t reach(Address from, Address to, unsigned bits) {
    return static_cast<std::int64_t>(distance_within(from, to, bits));
  }
  /// Rounded, because the 12 bits that follow are signed.
  static std::uint32_t upper_part(std::int64_t value) { return u_type.encode(value + 0x800); }

  void branch_on(std::uint32_t opcode, DwarfRegister value, Label to) {
    refer_to(to, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      set_instruction_bits(abi, code, b_type.encode(reach(from, target, 13)));
    });
    word(opcode | rs1(value));
  }

  void transfer(DwarfRegister link, Address to) {
    const std::int64_t distance = reach(here(), to, 31);
    if (j_type.holds(distance)) {
      word(jal | rd(link) | j_type.encode(distance));
    } else {
      word(auipc | rd(t1) | upper_part(distance));
      word(jalr | rd(link) | rs1(t1) | i_type.encode(distance));
    }
  }

  void add_immediate(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    if (from == zero && c_addi.holds(value)) {
      compressed(0x4001 | rd(to) | c_addi.encode(value)); // c.li
    } else if (value == 0) {
      compressed(0x8002 | rd(to) | integer_number(from) << 2U); // c.mv
    } else if (to == from && c_addi.holds(value)) {
      compressed(0x0001 | rd(to) | c_addi.encode(value));
    } else if (to == sp && from == sp && c_addi16sp.holds(value)) {
      compressed(0x6101 | c_addi16sp.encode(value));
    } else if (from == sp && to >= 8 && to < 16 && c_addi4spn.holds(value)) {
      compressed((to - 8) << 2U | c_addi4spn.encode(value));
    } else {
      word(addi | rd(to) | rs1(from) | i_type.encode(value));
    }
  }

  void add_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    if (to == left && right != zero) {
      compressed(0x9002 | rd(to) | integer_number(right) << 2U); // c.add
    } else {
      word(add_op | rd(to) | rs1(left) | rs2(right));
    }
  }

  void subtract_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    word(sub_op | rd(to) | rs1(left) | rs2(right));
  }

  void access_near(Access kind, DwarfRegister reg, MemoryOperand memory) override {
    struct Form {
      std::uint32_t opcode;
      std::uint32_t compressed_opcode;
      Immediate compressed_offset;
      bool stores;
    };
    // lw, ld, sw, sd, fld and fsd, in the order of `Access`, and their forms relative to sp.
    static constexpr std::array<Form, 6> forms{{{0x2003, 0x4002, c_lwsp, false},
                                                {0x3003, 0x6002, c_ldsp, false},
                                                {0x2023, 0xc002, c_swsp, true},
                                                {0x3023, 0xe002, c_sdsp, true},
                                                {0x3007, 0x2002, c_ldsp, false},
                                                {0x3027, 0xa002, c_sdsp, true}}};
    const Form& form = forms[static_cast<std::size_t>(kind)];
    const std::uint32_t number = number_in(kind, reg);
    if (memory.base == sp && form.compressed_offset.holds(memory.offset)) {
      compressed(form.compressed_opcode | number << (form.stores ? 2U : 7U) |
                 form.compressed_offset.encode(memory.offset));
    } else {
      word(form.opcode | number << (form.stores ? 20U : 7U) | rs1(memory.base) |
           (form.stores ? s_type : i_type).encode(memory.offset));
    }
  }
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<RiscvAssembler>(abi, origin);
}

} // namespace jitrig::riscv
