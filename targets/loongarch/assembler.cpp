#include "targets/load_store_assembler.hpp"
#include "targets/loongarch/family.hpp"
#include "targets/loongarch/registers.hpp"

namespace jitrig::loongarch {
namespace {

class LoongArchAssembler final : public LoadStoreAssembler {
public:
  LoongArchAssembler(const Abi& abi, Address origin) : LoadStoreAssembler(abi, origin, t8, 12) {}

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles{.scratch = {a0, t0, t0 + 1},
                                     .integer_saves = {23, 24, 25, 26, 27, 28, 29, 30, 31},
                                     .floating_saves = {56, 57, 58, 59, 60, 61, 62, 63}};
    return roles;
  }

  void nop() override { word(andi); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const auto number = static_cast<std::int64_t>(value);
    if (fits_signed(number, 12)) {
      add_immediate(to, zero, static_cast<std::int32_t>(number));
      return;
    }
    // Each instruction but the `ori` fills the bits above its own with their sign.
    word(lu12i_w | rd(to) | bit_field(value, 12, 20) << 5U);
    word(ori | rd(to) | rj(to) | bit_field(value, 0, 12) << 10U);
    if (!fits_signed(sign_extend(value, 52), 32)) {
      word(lu32i_d | rd(to) | bit_field(value, 32, 20) << 5U);
    }
    if (!fits_signed(number, 52)) {
      word(lu52i_d | rd(to) | rj(to) | bit_field(value, 52, 12) << 10U);
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      set_instruction_bits(abi, code, bit_field(distance_within(from, target, 22), 2, 20) << 5U);
    });
    word(pcaddi | rd(to));
  }

  void branch(Label to) override { branch_by<26>(b, to); }
  void branch_if_zero(DwarfRegister value, Label to) override {
    branch_by<21>(beqz | rj(value), to);
  }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    branch_by<21>(bnez | rj(value), to);
  }
  void call(Address callee) override { word(bl | branch_field(here(), callee, 26)); }
  void jump(Address to) override { word(b | branch_field(here(), to, 26)); }
  void call_register(DwarfRegister callee) override { word(jirl | rd(ra) | rj(callee)); }
  void jump_register(DwarfRegister to) override { word(jirl | rj(to)); }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    load_system_call_constants(a0 + 1, constants);
    load_constant(a7, number);
    word(syscall);
  }

  void illegal_instruction() override { word(0); }

private:
  enum : std::uint32_t {
    add_d = 0x00108000,
    sub_d = 0x00118000,
    or_op = 0x00150000,
    syscall = 0x002b0000,
    addi_d = 0x02c00000,
    lu52i_d = 0x03000000,
    andi = 0x03400000,
    ori = 0x03800000,
    lu12i_w = 0x14000000,
    lu32i_d = 0x16000000,
    pcaddi = 0x18000000,
    beqz = 0x40000000,
    bnez = 0x44000000,
    jirl = 0x4c000000,
    b = 0x50000000,
    bl = 0x54000000,
  };

  void word(std::uint64_t instruction) { emit(instruction, 4, ByteOrder::little); }
  std::uint32_t rd(DwarfRegister reg) const { return integer_number(reg); }
  std::uint32_t rj(DwarfRegister reg) const { return integer_number(reg) << 5U; }
  std::uint32_t rk(DwarfRegister reg) const { return integer_number(reg) << 10U; }
  static std::uint64_t si12(std::int32_t value) {
    return bit_field(static_cast<std::uint32_t>(value), 0, 12) << 10U;
  }

  /// A count of instructions, whose low 16 bits lie above the rest.
  static std::uint64_t branch_field(Address from, Address to, unsigned bits) {
    const std::uint64_t distance = distance_within(from, to, bits + 2);
    return bit_field(distance, 2, 16) << 10U | bit_field(distance, 18, bits - 16);
  }

  template <unsigned bits> void branch_by(std::uint32_t instruction, Label to) {
    refer_to(to, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      set_instruction_bits(abi, code, branch_field(from, target, bits));
    });
    word(instruction);
  }

  void add_immediate(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    word((value == 0 ? or_op : addi_d) | rd(to) | rj(from) | si12(value));
  }
  void add_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    word(add_d | rd(to) | rj(left) | rk(right));
  }
  void subtract_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    word(sub_d | rd(to) | rj(left) | rk(right));
  }

  void access_near(Access kind, DwarfRegister reg, MemoryOperand memory) override {
    // ld.w, ld.d, st.w, st.d, fld.d and fst.d, in the order of `Access`.
    static constexpr std::array<std::uint32_t, 6> opcodes{0xa2, 0xa3, 0xa6, 0xa7, 0xae, 0xaf};
    word(opcodes[static_cast<std::size_t>(kind)] << 22U | number_in(kind, reg) | rj(memory.base) |
         si12(memory.offset));
  }
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<LoongArchAssembler>(abi, origin);
}

} // namespace jitrig::loongarch
