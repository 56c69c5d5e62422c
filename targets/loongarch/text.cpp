// The base integer and floating-point instructions, and the loads and stores of vectors.

#include "targets/loongarch/family.hpp"
#include "targets/text_forms.hpp"

#include <array>

namespace jitrig::loongarch {
namespace {

// The steps between opcodes, by the operands that lie below them.
constexpr std::uint32_t two_registers = 1U << 10U;
constexpr std::uint32_t three_registers = 1U << 15U;
constexpr std::uint32_t with_12_bits = 1U << 22U;

constexpr auto loongarch_forms = std::to_array<TextForm>({
    {0x03400000, 0, "nop"},
    {0x4c000020, 0, "ret"},
    {0x4c000000, 0, "jr", "j"},
    {0x00150000, 0, "move", "d,j"},
    {0x00001000, two_registers,
     "clo.w clz.w cto.w ctz.w clo.d clz.d cto.d ctz.d revb.2h revb.4h revb.2w revb.d revh.2w "
     "revh.d "
     "bitrev.4b bitrev.8b bitrev.w bitrev.d ext.w.h ext.w.b rdtimel.w rdtimeh.w rdtime.d cpucfg",
     "d,j"},
    {0x00040000, 0x20000, "alsl.w alsl.wu", "d,j,k,a"},
    {0x002c0000, 0, "alsl.d", "d,j,k,a"},
    {0x000c0000, 0, "bytepick.d", "d,j,k,A"},
    {0x00100000, three_registers,
     "add.w add.d sub.w sub.d slt sltu maskeqz masknez nor and or xor orn andn sll.w srl.w sra.w "
     "sll.d srl.d sra.d - - rotr.w rotr.d mul.w mulh.w mulh.wu mul.d mulh.d mulh.du mulw.d.w "
     "mulw.d.wu div.w mod.w div.wu mod.wu div.d mod.d div.du mod.du",
     "d,j,k"},
    {0x002a0000, three_registers, "break dbcl syscall", "c"},
    {0x00408000, 0x40000, "slli.w srli.w srai.w rotri.w", "d,j,5"},
    {0x00410000, 0x40000, "slli.d srli.d srai.d rotri.d", "d,j,6"},
    {0x00600000, three_registers, "bstrins.w bstrpick.w", "d,j,m,5"},
    {0x00800000, with_12_bits, "bstrins.d bstrpick.d", "d,j,M,6"},
    {0x01008000, three_registers,
     "fadd.s fadd.d - - fsub.s fsub.d - - fmul.s fmul.d - - fdiv.s fdiv.d - - fmax.s fmax.d - - "
     "fmin.s fmin.d",
     "D,J,K"},
    {0x01128000, three_registers, "fcopysign.s fcopysign.d", "D,J,K"},
    {0x01140400, two_registers, "fabs.s fabs.d - - fneg.s fneg.d", "D,J"},
    {0x01144400, two_registers, "fsqrt.s fsqrt.d - - frecip.s frecip.d", "D,J"},
    {0x01149400, two_registers, "fmov.s fmov.d", "D,J"},
    {0x0114a400, two_registers, "movgr2fr.w movgr2fr.d movgr2frh.w", "D,j"},
    {0x0114b400, two_registers, "movfr2gr.s movfr2gr.d movfrh2gr.s", "d,J"},
    {0x01191800, two_registers, "fcvt.s.d - - fcvt.d.s", "D,J"},
    {0x011a8400, two_registers, "ftintrz.w.s ftintrz.w.d - - - - - - ftintrz.l.s ftintrz.l.d",
     "D,J"},
    {0x011d1000, two_registers, "ffint.s.w - ffint.s.l - ffint.d.w - ffint.d.l", "D,J"},
    {0x02000000, with_12_bits, "slti sltui addi.w addi.d lu52i.d", "d,j,i"},
    {0x03400000, with_12_bits, "andi ori xori", "d,j,u"},
    {0x08100000, 0x100000,
     "fmadd.s fmadd.d - - fmsub.s fmsub.d - - fnmadd.s fnmadd.d - - fnmsub.s fnmsub.d", "D,J,K,F"},
    {0x0c100000, 0x10000,
     "fcmp.caf.s fcmp.clt.s fcmp.ceq.s fcmp.cle.s fcmp.cun.s fcmp.cult.s fcmp.cueq.s fcmp.cule.s "
     "fcmp.cne.s - fcmp.cor.s - fcmp.cune.s",
     "f,J,K"},
    {0x0c200000, 0x10000,
     "fcmp.caf.d fcmp.clt.d fcmp.ceq.d fcmp.cle.d fcmp.cun.d fcmp.cult.d fcmp.cueq.d fcmp.cule.d "
     "fcmp.cne.d - fcmp.cor.d - fcmp.cune.d",
     "f,J,K"},
    {0x10000000, 0, "addu16i.d", "d,j,h"},
    {0x14000000, 0x2000000, "lu12i.w lu32i.d pcaddi pcalau12i pcaddu12i pcaddu18i", "d,U"},
    {0x20000000, 0x1000000, "ll.w sc.w ll.d sc.d ldptr.w stptr.w ldptr.d stptr.d", "d,j,w"},
    {0x28000000, with_12_bits, "ld.b ld.h ld.w ld.d st.b st.h st.w st.d ld.bu ld.hu ld.wu",
     "d,j,i"},
    {0x2b000000, with_12_bits, "fld.s fst.s fld.d fst.d", "D,j,i"},
    {0x2c000000, with_12_bits, "vld vst", "v,j,i"},
    {0x2c800000, with_12_bits, "xvld xvst", "x,j,i"},
    {0x38000000, 0x40000, "ldx.b ldx.h ldx.w ldx.d stx.b stx.h stx.w stx.d ldx.bu ldx.hu ldx.wu",
     "d,j,k"},
    {0x38300000, 0x40000, "fldx.s fldx.d fstx.s fstx.d", "D,j,k"},
    {0x38600000, three_registers,
     "amswap.w amswap.d amadd.w amadd.d amand.w amand.d amor.w amor.d amxor.w amxor.d", "d,k,j"},
    {0x38690000, three_registers,
     "amswap_db.w amswap_db.d amadd_db.w amadd_db.d amand_db.w amand_db.d amor_db.w amor_db.d "
     "amxor_db.w amxor_db.d",
     "d,k,j"},
    {0x38720000, three_registers, "dbar ibar", "c"},
    {0x40000000, 0x4000000, "beqz bnez", "j,z"},
    {0x48000000, 0x100, "bceqz bcnez", "g,z"},
    {0x4c000000, 0, "jirl", "d,j,o"},
    {0x50000000, 0x4000000, "b bl", "B"},
    {0x58000000, 0x4000000, "beq bne blt bge bltu bgeu", "j,d,b"},
});

class LoongArchOperands {
public:
  LoongArchOperands(const Abi& abi, std::uint32_t word, Address address)
      : abi_(abi), word_(word), address_(address) {}

  OperandText operator()(char letter) const {
    constexpr DwarfRegister floating = 32;
    switch (letter) {
    case 'd':
      return named(0, 0);
    case 'j':
      return named(5, 0);
    case 'k':
      return named(10, 0);
    case 'D':
      return named(0, floating);
    case 'J':
      return named(5, floating);
    case 'K':
      return named(10, floating);
    case 'F':
      return named(15, floating);
    case 'v':
      return plain(0, 5, "$vr");
    case 'x':
      return plain(0, 5, "$xr");
    case 'f':
      return plain(0, 3, "$fcc");
    case 'g':
      return plain(5, 3, "$fcc");
    case '5':
      return plain(10, 5);
    case '6':
      return plain(10, 6);
    case 'm':
      return plain(16, 5);
    case 'M':
      return plain(16, 6);
    case 'u':
      return plain(10, 12);
    case 'c':
      return plain(0, 15);
    case 'A':
      return plain(15, 3);
    case 'a':
      return {std::to_string(bit_field(word_, 15, 2) + 1), mask(15, 2)};
    case 'i':
      return scaled(10, 12, 1);
    case 'h':
      return scaled(10, 16, 1);
    case 'U':
      return scaled(5, 20, 1);
    case 'w':
      return scaled(10, 14, 4);
    case 'o':
      return scaled(10, 16, 4);
    case 'b':
      return target(0);
    case 'z':
      return target(5);
    default:
      return target(10);
    }
  }

private:
  static std::uint32_t mask(unsigned first, unsigned count) { return ((1U << count) - 1) << first; }

  OperandText named(unsigned first, DwarfRegister base) const {
    return {'$' + abi_.register_name(base + static_cast<DwarfRegister>(bit_field(word_, first, 5))),
            mask(first, 5)};
  }
  OperandText plain(unsigned first, unsigned count, const std::string& prefix = "") const {
    return {prefix + std::to_string(bit_field(word_, first, count)), mask(first, count)};
  }
  OperandText scaled(unsigned first, unsigned count, std::int64_t scale) const {
    return {std::to_string(sign_extend(bit_field(word_, first, count), count) * scale),
            mask(first, count)};
  }
  /// The distance's high bits, where it has more than 16, are the lowest of the word.
  OperandText target(unsigned high_bits) const {
    const std::int64_t words =
        sign_extend((word_ & mask(0, high_bits)) << 16U | bit_field(word_, 10, 16), 16 + high_bits);
    return {hex_operand(address_ + static_cast<Address>(words * 4)),
            mask(10, 16) | mask(0, high_bits)};
  }

  const Abi& abi_;
  std::uint32_t word_;
  Address address_;
};

} // namespace

std::optional<std::string> spell(const Abi& abi, std::uint32_t word, Address address) {
  return spell_instruction(word, loongarch_forms, LoongArchOperands(abi, word, address));
}

} // namespace jitrig::loongarch
