// RV32GC and RV64GC, with Zba, Zbb, Zbs, Zicond and Zcmp. As in objdump's listings, a compressed
// instruction is spelled as the one that it stands for.

#include "targets/riscv/family.hpp"
#include "targets/riscv/immediates.hpp"
#include "targets/riscv/zcmp.hpp"
#include "targets/text_forms.hpp"

namespace jitrig::riscv {
namespace {

constexpr std::uint32_t by_funct3 = 1U << 12U;
constexpr std::uint32_t by_rs2 = 1U << 20U;
constexpr std::uint32_t by_funct5 = 1U << 27U;

constexpr auto full_forms = std::to_array<TextForm>({
    {0x00000013, 0, "nop"},
    {0x00008067, 0, "ret"},
    {0x00000013, 0, "li", "d,i"},
    {0x00000013, 0, "mv", "d,s"},
    {0x0000001b, 0, "sext.w", "d,s"},
    {0x0000006f, 0x80, "j jal", "j"},
    {0x00000067, 0x80, "jr jalr", "s"},
    {0x00000063, by_funct3, "beqz bnez", "s,b"},
    {0x0000006f, 0, "jal", "d,j"},
    {0x00000067, 0, "jalr", "d,i(s)"},
    {0x00000017, 0x20, "auipc lui", "d,u"},
    {0x00000063, by_funct3, "beq bne - - blt bge bltu bgeu", "s,t,b"},
    {0x00000003, by_funct3, "lb lh lw ld lbu lhu lwu", "d,i(s)"},
    {0x00000023, by_funct3, "sb sh sw sd", "t,o(s)"},
    {0x00001007, by_funct3, "flh flw fld", "D,i(s)"},
    {0x00001027, by_funct3, "fsh fsw fsd", "T,o(s)"},
    {0x00000013, by_funct3, "addi - slti sltiu xori - ori andi", "d,s,i"},
    {0x0000001b, 0, "addiw", "d,s,i"},
    {0x60001013, by_rs2, "clz ctz cpop - sext.b sext.h", "d,s"},
    {0x6000101b, by_rs2, "clzw ctzw cpopw", "d,s"},
    {0x00001013, by_funct5, "slli - - - - bseti - - - bclri - - - binvi", "d,s,h"},
    {0x00005013, by_funct5, "srli - - - - - - - srai bexti - - rori", "d,s,h"},
    {0x0000101b, by_funct5, "slliw slli.uw", "d,s,h"},
    {0x0000501b, 0x20000000, "srliw - sraiw roriw", "d,s,h"},
    {0x00000033, by_funct3, "add sll slt sltu xor srl or and", "d,s,t"},
    {0x02000033, by_funct3, "mul mulh mulhsu mulhu div divu rem remu", "d,s,t"},
    {0x0a004033, by_funct3, "min minu max maxu", "d,s,t"},
    {0x0e005033, by_funct3, "czero.eqz - czero.nez", "d,s,t"},
    {0x20002033, by_funct3, "sh1add - sh2add - sh3add", "d,s,t"},
    {0x28001033, 0x20000000, "bset bclr binv", "d,s,t"},
    {0x40000033, by_funct3, "sub - - - xnor sra orn andn", "d,s,t"},
    {0x60001033, by_funct3, "rol - - - ror", "d,s,t"},
    {0x0000003b, by_funct3, "addw sllw - - - srlw", "d,s,t"},
    {0x0200003b, by_funct3, "mulw - - - divw divuw remw remuw", "d,s,t"},
    {0x0800003b, 0, "add.uw", "d,s,t"},
    {0x2000203b, by_funct3, "sh1add.uw - sh2add.uw - sh3add.uw", "d,s,t"},
    {0x4000003b, by_funct3, "subw - - - - sraw", "d,s,t"},
    {0x0000000f, by_funct3, "fence fence.i", "f"},
    {0x00000073, by_rs2, "ecall ebreak"},
    {0xc0001073, 0, "unimp"},
    {0x00001073, by_funct3, "csrrw csrrs csrrc", "d,c,s"},
    {0x00005073, by_funct3, "csrrwi csrrsi csrrci", "d,c,C"},
    {0x1000202f, by_funct3, "lr.w lr.d", "d,(s)a"},
    {0x0000202f, by_funct5, "amoadd.w amoswap.w - sc.w", "d,t,(s)a"},
    {0x0000302f, by_funct5, "amoadd.d amoswap.d - sc.d", "d,t,(s)a"},
    {0x2000202f, 0x20000000, "amoxor.w amoor.w amoand.w amomin.w amomax.w amominu.w amomaxu.w",
     "d,t,(s)a"},
    {0x2000302f, 0x20000000, "amoxor.d amoor.d amoand.d amomin.d amomax.d amominu.d amomaxu.d",
     "d,t,(s)a"},
    {0x00000043, 4, "fmadd.s fmsub.s fnmsub.s fnmadd.s", "D,S,T,Rm"},
    {0x02000043, 4, "fmadd.d fmsub.d fnmsub.d fnmadd.d", "D,S,T,Rm"},
    {0x00000053, by_funct5, "fadd.s fsub.s fmul.s fdiv.s", "D,S,Tm"},
    {0x02000053, by_funct5, "fadd.d fsub.d fmul.d fdiv.d", "D,S,Tm"},
    {0x20000053, by_funct3, "fsgnj.s fsgnjn.s fsgnjx.s", "D,S,T"},
    {0x22000053, by_funct3, "fsgnj.d fsgnjn.d fsgnjx.d", "D,S,T"},
    {0x28000053, by_funct3, "fmin.s fmax.s", "D,S,T"},
    {0x2a000053, by_funct3, "fmin.d fmax.d", "D,S,T"},
    {0x40100053, 0x01f00000, "fcvt.s.d fcvt.d.s", "D,Sm"},
    {0x58000053, 0x02000000, "fsqrt.s fsqrt.d", "D,Sm"},
    {0xa0000053, by_funct3, "fle.s flt.s feq.s", "d,S,T"},
    {0xa2000053, by_funct3, "fle.d flt.d feq.d", "d,S,T"},
    {0xc0000053, by_rs2, "fcvt.w.s fcvt.wu.s fcvt.l.s fcvt.lu.s", "d,Sm"},
    {0xc2000053, by_rs2, "fcvt.w.d fcvt.wu.d fcvt.l.d fcvt.lu.d", "d,Sm"},
    {0xd0000053, by_rs2, "fcvt.s.w fcvt.s.wu fcvt.s.l fcvt.s.lu", "D,sm"},
    {0xd2000053, by_rs2, "fcvt.d.w fcvt.d.wu fcvt.d.l fcvt.d.lu", "D,sm"},
    {0xe0000053, by_funct3, "fmv.x.w fclass.s", "d,S"},
    {0xe2000053, by_funct3, "fmv.x.d fclass.d", "d,S"},
    {0xf0000053, 0x02000000, "fmv.w.x fmv.d.x", "D,s"},
});

constexpr auto zcmp_forms = std::to_array<TextForm>({
    {0xb802, 0x200, "cm.push cm.pop cm.popretz cm.popret", "L"},
    {0xac22, 0x40, "cm.mvsa01 cm.mva01s", "Q,W"},
});

constexpr auto compressed_32_forms = std::to_array<TextForm>({
    {0x2001, 0, "jal", "J"},
    {0x6000, 0x8000, "flw fsw", "P,w(q)"},
    {0x6002, 0, "flw", "D,y(2)"},
    {0xe002, 0, "fsw", "V,Y(2)"},
});

constexpr auto compressed_forms = std::to_array<TextForm>({
    {0x0000, 1, "unimp nop"},
    {0x8082, 0, "ret"},
    {0x9002, 0, "ebreak"},
    {0x0000, 0, "addi", "p,2,n"},
    {0x2000, 0x8000, "fld fsd", "P,x(q)"},
    {0x4000, 0x8000, "lw sw", "p,w(q)"},
    {0x6000, 0x8000, "ld sd", "p,x(q)"},
    {0x2001, 0, "sext.w", "d,d"},
    {0x0001, 0x2000, "addi addiw", "d,d,k"},
    {0x4001, 0, "li", "d,k"},
    {0x6101, 0, "addi", "2,2,N"},
    {0x6001, 0, "lui", "d,K"},
    {0x8001, 0x400, "srli srai", "q,q,e"},
    {0x8801, 0, "andi", "q,q,k"},
    {0x8c01, 0x20, "sub xor or and", "q,q,p"},
    {0x9c01, 0x20, "subw addw mul", "q,q,p"},
    {0xa001, 0, "j", "J"},
    {0xc001, 0x2000, "beqz bnez", "q,B"},
    {0x0002, 0, "slli", "d,d,e"},
    {0x2002, 0, "fld", "D,z(2)"},
    {0x4002, 0, "lw", "d,y(2)"},
    {0x6002, 0, "ld", "d,z(2)"},
    {0x8002, 0x1000, "jr jalr", "d"},
    {0x8002, 0, "mv", "d,v"},
    {0x9002, 0, "add", "d,d,v"},
    {0xa002, 0, "fsd", "V,Z(2)"},
    {0xc002, 0, "sw", "v,Y(2)"},
    {0xe002, 0, "sd", "v,Z(2)"},
});

class RiscvOperands {
public:
  RiscvOperands(const Abi& abi, std::uint32_t bits, Address address)
      : abi_(abi), bits_(bits), address_(address) {}

  /// A capital is mostly the floating-point register in the same place.
  OperandText operator()(char letter) const {
    constexpr DwarfRegister floating = 32;
    constexpr DwarfRegister popular = 8; // The first of those that three bits can name.
    switch (letter) {
    case 'd':
      return named(7, 5, 0);
    case 's':
      return named(15, 5, 0);
    case 't':
      return named(20, 5, 0);
    case 'v':
      return named(2, 5, 0);
    case 'p':
      return named(2, 3, popular);
    case 'q':
      return named(7, 3, popular);
    case 'D':
      return named(7, 5, floating);
    case 'S':
      return named(15, 5, floating);
    case 'T':
      return named(20, 5, floating);
    case 'R':
      return named(27, 5, floating);
    case 'V':
      return named(2, 5, floating);
    case 'P':
      return named(2, 3, floating + popular);
    case 'Q':
      return {abi_.register_name(saved_register(field(7, 3))), 0x380};
    case 'W':
      return {abi_.register_name(saved_register(field(2, 3))), 0x1c};
    case '2':
      return {"sp"};
    case 'i':
      return number(i_type);
    case 'o':
      return number(s_type);
    case 'k':
      return number(c_addi);
    case 'n':
      return number(c_addi4spn);
    case 'N':
      return number(c_addi16sp);
    case 'w':
      return number(c_lw);
    case 'x':
      return number(c_ld);
    case 'y':
      return number(c_lwsp);
    case 'z':
      return number(c_ldsp);
    case 'Y':
      return number(c_swsp);
    case 'Z':
      return number(c_sdsp);
    case 'e':
      return number({false, c_addi.pieces});
    case 'h':
      return {std::to_string(field(20, 6)), 0x03f00000};
    case 'C':
      return {std::to_string(field(15, 5)), 0x000f8000};
    case 'c':
      return {hex_operand(field(20, 12)), 0xfff00000};
    case 'u':
      return {hex_operand(field(12, 20)), 0xfffff000};
    case 'K':
      return {hex_operand(static_cast<Address>(c_addi.decode(bits_)) & 0xfffffU),
              c_addi.encode(-1)};
    case 'b':
      return target(b_type);
    case 'j':
      return target(j_type);
    case 'B':
      return target(c_beqz);
    case 'J':
      return target(c_j);
    case 'L':
      return pushed_list();
    // Orderings and rounding modes are left out.
    case 'a':
      return {"", 0x06000000};
    case 'f':
      return {"", 0xfff00000};
    default:
      return {"", 0x7000};
    }
  }

private:
  unsigned field(unsigned first, unsigned count) const {
    return static_cast<unsigned>(bit_field(bits_, first, count));
  }
  OperandText named(unsigned first, unsigned count, DwarfRegister base) const {
    return {abi_.register_name(base + field(first, count)), ((1U << count) - 1) << first};
  }
  OperandText number(const Immediate& immediate) const {
    return {std::to_string(immediate.decode(bits_)), immediate.encode(-1)};
  }
  OperandText target(const Immediate& distance) const {
    return {hex_operand(abi_.wrap(address_ + static_cast<Address>(distance.decode(bits_)))),
            distance.encode(-1)};
  }
  OperandText pushed_list() const {
    const PushedList list = PushedList::of(bits_, abi_.address_size).value_or(PushedList{});
    const std::string last = list.saved > 1 ? "-s" + std::to_string(list.saved - 1) : "";
    return {(list.saved == 0 ? "{ra" : "{ra, s0" + last) + "}, " +
                std::to_string(field(9, 2) == 0 ? -list.frame : list.frame),
            0xfc};
  }

  const Abi& abi_;
  std::uint32_t bits_;
  Address address_;
};

} // namespace

std::optional<std::string> spell(const Abi& abi, ByteView instruction, Address address,
                                 bool has_zcmp) {
  const auto bits = static_cast<std::uint32_t>(load_unsigned(instruction, ByteOrder::little));
  const RiscvOperands operands(abi, bits, address);
  if (instruction.size() == 4) {
    return spell_instruction(bits, full_forms, operands);
  }
  if (has_zcmp && (bits & 0xe003U) == 0xa002) {
    return spell_instruction(bits, zcmp_forms, operands);
  }
  const std::optional<std::string> own =
      abi.address_size == 4 ? spell_instruction(bits, compressed_32_forms, operands) : std::nullopt;
  return own ? own : spell_instruction(bits, compressed_forms, operands);
}

} // namespace jitrig::riscv
