// Capstone does not say which registers a PowerPC instruction writes, and version 4 lacks POWER9,
// so effects come from the bit fields. Extended opcodes are decimal, as in the Power ISA.

#include "targets/capstone.hpp"
#include "targets/ppc/family.hpp"
#include "targets/ppc/word.hpp"
#include <algorithm>
#include <array>

namespace jitrig::ppc {

namespace {

/// `options` is the BO field.
void decode_branch(Word& word, unsigned options, Flow unlinked, std::optional<Address> target) {
  constexpr unsigned ignores_counter = 0x04;
  constexpr unsigned ignores_condition = 0x10;
  const bool conditional = (~options & (ignores_counter | ignores_condition)) != 0;
  if ((options & ignores_counter) == 0) {
    word.add_constant(ctr, ctr, -1);
  }
  if (word.field(0, 1) == 0) {
    word.transfer(unlinked, conditional, target);
    return;
  }
  word.set_constant(lr, word.next_address());
  // Linking to the next instruction, or with the form `bcl 20,31`, only reads the program counter.
  if (target != word.next_address()) {
    const bool reads_pc = word.opcode == 16 && options == 20 && word.ra == 31;
    word.transfer(reads_pc ? Flow::jump : Flow::call, conditional, target);
  }
}

Address branch_target(const Word& word, unsigned bits) {
  const Address from = word.field(1, 1) != 0 ? 0 : word.address();
  return word.abi().wrap(from + static_cast<Address>(sign_extend(word.bits & ~3U, bits)));
}

void decode_system_call(Word& word) {
  word.transfer(Flow::system_call);
  word.opaque(r0);
  for (DwarfRegister reg = r3; reg <= r12; ++reg) {
    word.opaque(reg);
  }
  word.opaque(ctr);
  if (word.field(1, 1) == 0) { // scv
    word.opaque(lr);
  }
}

void decode_trap(Word& word) {
  constexpr unsigned on_equal = 4;
  const bool with_itself = word.opcode == 31 && word.ra == word.rb;
  if (word.rt == 31 || (with_itself && (word.rt & on_equal) != 0)) {
    word.transfer(Flow::trap);
  }
}

void decode_opcode_19(Word& word) {
  if (word.extended == 16) { // bclr
    decode_branch(word, word.rt, Flow::ret, {});
  } else if (word.extended == 528 || word.extended == 560) { // bcctr, bctar
    decode_branch(word, word.rt, Flow::jump, {});
  } else if (is_one_of(word.extended,
                       {0, 33, 129, 193, 225, 257, 289, 417, 449})) { // mcrf, crand...
    word.write_condition_field(word.rt / 4);
  } else if (word.extended % 32 == 2) { // addpcis
    word.compute(word.rt);
  } else if (word.extended != 150) { // isync
    word.unknown();
  }
}

/// A rotation by nothing is a mask, which is how compilers align the stack.
void decode_rotation(Word& word) {
  const unsigned form = word.field(2, 3);
  const unsigned edge = word.field(6, 5);
  if (word.opcode == 21 && word.rb == 0 && edge <= word.field(1, 5)) { // rlwinm
    word.set_bits(word.ra, word.rt, low_bits(32 - edge) & ~low_bits(31 - word.field(1, 5)), 0);
  } else if (word.opcode == 30 && form <= 1 && word.rb == 0 && word.field(1, 1) == 0) {
    const unsigned bit = edge + 32 * word.field(5, 1); // rldicl, rldicr
    word.set_bits(word.ra, word.rt, form == 0 ? low_bits(64 - bit) : ~low_bits(63 - bit), 0);
  } else {
    word.compute(word.ra);
  }
}

/// mfspr, mtspr, mfcr and mtcrf.
void decode_special_move(Word& word) {
  constexpr unsigned preserved_fields = 0x38;
  const unsigned spr = word.ra | word.rb << 5U;
  const DwarfRegister special = spr == 8 ? lr : (spr == 9 ? ctr : Word::other_data);
  const unsigned fields = word.field(12, 8);
  if (word.extended == 339) {
    word.add_constant(word.rt, special, 0);
  } else if (word.extended == 467) {
    word.add_constant(special, word.rt, 0);
  } else if (word.extended == 19 && word.field(20, 1) == 0) {
    word.add_constant(word.rt, condition_register(word.abi()), 0);
  } else if (word.extended == 19) { // mfocrf leaves the other fields undefined
    word.opaque(word.rt);
  } else if ((fields & preserved_fields) == preserved_fields) {
    word.add_constant(condition_register(word.abi()), word.rt, 0);
  } else if ((fields & preserved_fields) != 0) {
    // It may complete a restore that goes field by field.
    word.opaque(condition_register(word.abi()));
  }
}

/// What the assembly unwinder can follow exactly.
bool decode_exact_opcode_31(Word& word) {
  const bool low_bank = word.field(0, 1) == 0;
  if (word.extended == 444 && word.rt == word.rb) { // mr, or a priority hint
    if (word.ra != word.rt) {
      word.add_constant(word.ra, word.rt, 0);
    }
  } else if (word.extended == 266 || word.extended == 10) { // add, addc
    word.add(word.rt, word.ra, word.rb);
  } else if (word.extended == 40 || word.extended == 8) { // subf, subfc
    word.subtract(word.rt, word.rb, word.ra);
  } else if (word.extended == 51 && low_bank && word.wide()) { // mffprd
    word.add_constant(word.ra, f0 + word.rt, 0);
  } else if (word.extended == 179 && low_bank && word.wide()) { // mtfprd
    word.add_constant(f0 + word.rt, word.ra, 0);
  } else if (is_one_of(word.extended, {19, 144, 339, 467})) {
    decode_special_move(word);
  } else {
    return false;
  }
  return true;
}

void decode_opcode_31(Word& word) {
  const unsigned extended = word.extended;
  if (decode_exact_opcode_31(word)) {
    return;
  }
  // Arithmetic has a tenth bit that asks for overflow.
  if (is_one_of(extended % 512,
                {8, 10, 40, 104, 233, 235, 266, 393, 395, 425, 427, 457, 459, 489, 491}) ||
      is_one_of(extended, {9, 11, 73, 74, 75, 265, 267, 777, 779})) {
    word.compute(word.rt);
  } else if (is_one_of(extended % 512, {136, 138, 170, 200, 202, 232, 234}) ||  // with carry
             extended % 32 == 15 || is_one_of(extended, {83, 128, 371, 755})) { // isel, mftb...
    word.opaque(word.rt);
  } else if (is_one_of(extended, {24,  26,  27,  28,  58,  60,  122, 124, 154, 186, 252, 282,
                                  284, 314, 316, 378, 412, 444, 476, 506, 508, 536, 538, 539,
                                  570, 792, 794, 824, 826, 827, 890, 891, 922, 954, 986})) {
    word.compute(word.ra);                          // logic, shifts and counts
  } else if (is_one_of(extended, {51, 115, 307})) { // mfvsr
    word.opaque(word.ra);
  } else if (is_one_of(extended, {179, 211, 243, 403, 435})) { // mtvsr
    word.write_vsx(word.field(0, 1) != 0);
  } else if (is_one_of(extended, {0, 32, 192, 224, 512, 576, 718})) { // comparisons, mcrxr
    word.write_condition_field(word.rt / 4);
  } else if (extended == 4 || extended == 68) {
    decode_trap(word);
  } else if (!is_one_of(extended, {22, 30, 54, 86, 246, 278, 342, 374, 598, 654, 686, 822, 854, 910,
                                   982})) { // caches, barriers and transactions
    word.unknown();
  }
}

void decode_altivec(Word& word) {
  if (is_one_of(word.field(0, 6), {48, 49, 51})) { // maddhd, maddhdu, maddld
    word.compute(word.rt);
  } else if (is_one_of(word.field(0, 11), {1549, 1613, 1677, 1805, 1869, 1933}) || // vextu
             (word.field(0, 11) == 1538 && word.ra <= 1)) { // vclzlsbb, vctzlsbb
    word.opaque(word.rt);
  }
}

void decode_vsx(Word& word) {
  const unsigned three_operands = word.field(3, 8);
  const unsigned two_operands = word.field(2, 9);
  if (is_one_of(three_operands, {35, 43, 59, 61, 93, 125}) ||
      is_one_of(two_operands, {106, 170, 234, 298, 362})) { // comparisons and tests
    word.write_condition_field(word.rt / 4);
  } else if (two_operands == 347 && word.ra <= 1) { // xsxexpdp, xsxsigdp
    word.opaque(word.rt);
  } else if (is_one_of(three_operands, {146, 176}) && word.ra == word.rb && word.field(0, 3) == 0) {
    word.add_constant(f0 + word.rt, f0 + word.ra, 0); // xxlor and xscpsgndp, as moves
  } else {
    word.write_vsx(word.field(0, 1) != 0);
  }
}

void decode_floating(Word& word) {
  const unsigned group = word.extended % 32;
  const bool doubles = word.opcode == 63;
  if (is_one_of(word.extended,
                {0, 32, 64, 128, 130, 132, 160, 162, 164, 194, 226, 642, 644, 674, 675, 708})) {
    word.write_condition_field(word.rt / 4);
  } else if (doubles && word.extended == 72) { // fmr
    word.add_constant(f0 + word.rt, f0 + word.rb, 0);
  } else if (doubles && (group == 2 || group == 3)) { // decimal pairs
    word.opaque(f0 + word.rt);
    word.opaque(f0 + (word.rt | 1U));
  } else if (!doubles || !(is_one_of(group, {4, 5, 6}) || word.extended == 711)) {
    // The rest write an AltiVec register, or the status register.
    word.opaque(f0 + word.rt);
  }
}

void decode_immediate(Word& word) {
  const std::uint64_t logical = std::uint64_t{word.field(0, 16)} << (word.opcode % 2 * 16);
  switch (word.opcode) {
  case 12: // addic
  case 13:
    return word.add_constant(word.rt, word.ra, word.immediate);
  case 14: // addi
    return word.load_address(word.rt, {.base = word.ra, .offset = word.immediate});
  case 15: // addis
    return word.load_address(word.rt, {.base = word.ra, .offset = word.immediate * 0x10000});
  case 24: // ori, oris
  case 25:
    if (logical != 0 || word.ra != word.rt) {
      word.set_bits(word.ra, word.rt, ~std::uint64_t{0}, logical);
    }
    return;
  case 26: // xori, xoris
  case 27:
    return word.compute(word.ra);
  case 28: // andi., andis.
  case 29:
    return word.set_bits(word.ra, word.rt, logical, 0);
  default:
    return word.unknown();
  }
}

void decode_word(Word& word) {
  switch (word.opcode) {
  case 0:
    return word.transfer(Flow::trap);
  case 1: // POWER10's prefix
    word.instruction().size = 8;
    return word.unknown();
  case 2:
  case 3:
    return decode_trap(word);
  case 4:
    return decode_altivec(word);
  case 7: // mulli, subfic
  case 8:
    return word.compute(word.rt);
  case 10: // cmpli, cmpi
  case 11:
    return word.write_condition_field(word.rt / 4);
  case 16:
    return decode_branch(word, word.rt, Flow::jump, branch_target(word, 16));
  case 17:
    return decode_system_call(word);
  case 18:
    return decode_branch(word, 20, Flow::jump, branch_target(word, 26));
  case 19:
    return decode_opcode_19(word);
  case 20:
  case 21:
  case 23:
  case 30:
    return decode_rotation(word);
  case 31:
    return decode_opcode_31(word);
  case 59:
  case 63:
    return decode_floating(word);
  case 60:
    return decode_vsx(word);
  default:
    return decode_immediate(word);
  }
}

class PowerDecoder final : public Decoder {
public:
  explicit PowerDecoder(const Abi& abi) : abi_(abi) {}

  bool may_use_vectors(ByteView code) const override {
    // Any function that preserves one must load it again: by lvx, lvxl, lxvd2x, lxvw4x, lxvx or
    // lxv.
    constexpr std::array<std::uint64_t, 5> indexed_loads{103, 359, 844, 780, 268};
    for (; code.size() >= 4; code = code.subspan(4)) {
      const std::uint64_t word = load_unsigned(code.first(4), abi_.byte_order);
      const bool is_indexed =
          word >> 26U == 31 && std::ranges::count(indexed_loads, bit_field(word, 1, 10)) != 0;
      if ((is_indexed || (word >> 26U == 61 && (word & 7U) == 1)) && bit_field(word, 21, 5) >= 20) {
        return true;
      }
    }
    return false;
  }

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.size() < 4) {
      return std::nullopt;
    }
    Word word(abi_, address,
              static_cast<std::uint32_t>(load_unsigned(code.first(4), abi_.byte_order)));
    if (!decode_memory_access(word)) {
      decode_word(word);
    }
    return word.instruction().size <= code.size() ? std::optional(word.take()) : std::nullopt;
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return capstone_.text(code, address);
  }

private:
  const Abi& abi_;
  Capstone capstone_ =
      Capstone(CS_ARCH_PPC, (abi_.address_size == 8 ? CS_MODE_64 : CS_MODE_32) |
                                (abi_.byte_order == ByteOrder::big ? CS_MODE_BIG_ENDIAN
                                                                   : CS_MODE_LITTLE_ENDIAN));
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) {
  return std::make_unique<PowerDecoder>(abi);
}

} // namespace jitrig::ppc
