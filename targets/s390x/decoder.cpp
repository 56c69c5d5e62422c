// Branches, and whatever moves addresses and whole registers, are decoded from their bit fields:
// Capstone's memory operands for s390x are not reliable. Its text serves for the rest.

#include "targets/capstone.hpp"
#include "targets/s390x/family.hpp"
#include "targets/s390x/fields.hpp"

namespace jitrig::s390x {

namespace {

unsigned whole_opcode(std::uint64_t bits) {
  const auto byte = static_cast<unsigned>(bits >> 40U);
  std::uint64_t rest = 0;
  switch (byte) {
  case 0xa5:
  case 0xa7:
  case 0xc0:
  case 0xc2:
  case 0xc4:
  case 0xc6:
  case 0xc8:
  case 0xcc:
    rest = bit_field(bits, 32, 4);
    break;
  case 0x01:
  case 0xb2:
  case 0xb3:
  case 0xb9:
  case 0xe5:
    rest = bit_field(bits, 32, 8);
    break;
  case 0xe3:
  case 0xe6:
  case 0xe7:
  case 0xeb:
  case 0xec:
  case 0xed:
    rest = bit_field(bits, 0, 8);
    break;
  default:
    break;
  }
  return byte << 8U | static_cast<unsigned>(rest);
}

Address relative(const Fields& fields, unsigned bits) {
  return fields.address() + static_cast<Address>(2 * fields.signed_field(16, bits));
}

void branch_on_mask(Fields& fields, Flow flow, std::optional<Address> target = {}) {
  // Compilers trap by branching into the branch's own displacement.
  if (target == fields.address() + 2) {
    fields.transfer(fields.first == always ? Flow::trap : Flow::next);
  } else if (fields.first != 0) {
    fields.transfer(flow, fields.first != always, target);
  }
}

/// A call links through r14, or r0 for a profiling hook. With any other register, this steps over a
/// literal pool or reads the program counter.
void branch_and_save(Fields& fields, std::optional<Address> target = {}) {
  fields.set_constant(fields.first, fields.next_address());
  if (target != fields.next_address()) {
    fields.transfer(fields.first == link || fields.first == 0 ? Flow::call : Flow::jump, false,
                    target);
  }
}

/// Counts in a register, and branches unless `where` is register 0.
void count_and_branch(Fields& fields, DwarfRegister counter, unsigned where,
                      std::optional<Address> target = {}) {
  fields.compute(counter);
  if (where != 0) {
    fields.transfer(Flow::jump, true, target);
  }
}

bool decode_flow(Fields& fields) {
  switch (fields.opcode) {
  case 0x0000:
    fields.transfer(Flow::trap);
    break;
  case 0x0a00: // svc
    fields.transfer(Flow::system_call);
    fields.opaque(r2);
    break;
  case 0x0700: // bcr
    if (fields.second != 0) {
      branch_on_mask(fields, fields.second == link ? Flow::ret : Flow::jump);
    }
    break;
  case 0x4700: // bc, bic
  case 0xe347:
    branch_on_mask(fields, Flow::jump);
    break;
  case 0xa704: // brc, brcl
  case 0xc004:
    branch_on_mask(fields, Flow::jump, relative(fields, fields.opcode == 0xa704 ? 16 : 32));
    break;
  case 0x0500: // balr, basr
  case 0x0d00:
    branch_and_save(fields,
                    fields.second == 0 ? std::optional(fields.next_address()) : std::nullopt);
    break;
  case 0x4500: // bal, bas
  case 0x4d00:
    branch_and_save(fields);
    break;
  case 0xa705: // bras, brasl
  case 0xc005:
    branch_and_save(fields, relative(fields, fields.opcode == 0xa705 ? 16 : 32));
    break;
  case 0x0600: // bctr
    count_and_branch(fields, fields.first, fields.second);
    break;
  case 0xb946: // bctgr
    count_and_branch(fields, fields.field(24, 4), fields.field(28, 4));
    break;
  case 0x4600: // bct, bctg, and branches on index
  case 0xe346:
  case 0x8600:
  case 0x8700:
  case 0xeb44:
  case 0xeb45:
    count_and_branch(fields, fields.first, 1);
    break;
  case 0xa706: // their relative forms
  case 0xa707:
  case 0x8400:
  case 0x8500:
  case 0xec44:
  case 0xec45:
  case 0xcc06:
    count_and_branch(fields, fields.first, 1, relative(fields, fields.opcode == 0xcc06 ? 32 : 16));
    break;
  default:
    return false;
  }
  return true;
}

bool decode_compare_and_branch(Fields& fields) {
  const unsigned form = fields.opcode & 0xff7fU;
  if (form != 0xec64 && form != 0xec65 && form != 0xec76 && form != 0xec77 &&
      (form < 0xec7c || form > 0xec7f)) {
    return false;
  }
  if (form == fields.opcode) {
    fields.transfer(Flow::jump, true, relative(fields, 16));
  } else {
    const bool returns = fields.field(16, 4) == link && fields.field(20, 12) == 0;
    fields.transfer(returns ? Flow::ret : Flow::jump, true);
  }
  return true;
}

/// Inserts, ands, ors or loads `bits` of a register, by `operation` from 0 to 3.
void change_part(Fields& fields, unsigned operation, unsigned bits, unsigned shift) {
  const std::uint64_t part = low_bits(bits) << shift;
  const std::uint64_t value = std::uint64_t{fields.field(16, bits)} << shift;
  if (operation == 0) {
    fields.set_bits(fields.first, fields.first, ~part, value);
  } else if (operation == 1) {
    fields.set_bits(fields.first, fields.first, ~part | value, 0);
  } else if (operation == 2) {
    fields.set_bits(fields.first, fields.first, ~std::uint64_t{0}, value);
  } else {
    fields.set_constant(fields.first, value);
  }
}

bool decode_immediate(Fields& fields) {
  const unsigned low = fields.opcode & 15U;
  const DwarfRegister to = fields.first;
  if (fields.opcode >> 8U == 0xa5) {
    change_part(fields, low / 4, 16, 48 - low % 4 * 16);
  } else if (fields.opcode >> 8U == 0xc0 && low >= 8) {
    change_part(fields, (low - 8) / 2, 32, low % 2 == 0 ? 32 : 0);
  } else if (fields.opcode == 0xc000) { // larl
    fields.set_constant(to, relative(fields, 32));
  } else if (fields.opcode == 0xa709 || fields.opcode == 0xc001) { // lghi, lgfi
    fields.set_constant(to,
                        static_cast<std::uint64_t>(fields.signed_field(16, low == 9 ? 16 : 32)));
  } else if (fields.opcode == 0xa70b || fields.opcode == 0xc208) { // aghi, agfi
    fields.add_constant(to, to, fields.signed_field(16, low == 8 ? 32 : 16));
  } else if (fields.opcode == 0xc20a || fields.opcode == 0xc204) { // algfi, slgfi
    fields.add_constant(to, to, std::int64_t{fields.field(16, 32)} * (low == 4 ? -1 : 1));
  } else if (fields.opcode == 0xecd9) { // aghik
    fields.add_constant(to, fields.second, fields.signed_field(16, 16));
  } else {
    return false;
  }
  return true;
}

bool decode_between_registers(Fields& fields) {
  const unsigned to = fields.field(24, 4);
  const unsigned from = fields.field(28, 4);
  switch (fields.opcode) {
  case 0xb902: // ltgr, lgr
  case 0xb904:
    fields.add_constant(to, from, 0);
    break;
  case 0xb3c1: // ldgr
    fields.add_constant(floating(to), from, 0);
    break;
  case 0xb3cd: // lgdr
    fields.add_constant(to, floating(from), 0);
    break;
  case 0x2800: // ldr
    fields.add_constant(floating(fields.first), floating(fields.second), 0);
    break;
  case 0xb908: // agr, algr
  case 0xb90a:
    fields.add(to, to, from);
    break;
  case 0xb909: // sgr, slgr
  case 0xb90b:
    fields.subtract(to, to, from);
    break;
  case 0xb9e8: // agrk
    fields.add(to, from, fields.field(16, 4));
    break;
  case 0xb9e9: // sgrk
    fields.subtract(to, from, fields.field(16, 4));
    break;
  default:
    return false;
  }
  return true;
}

/// The range wraps from r15 to r0.
void move_multiple(Fields& fields, bool stores) {
  Fields::Place place = fields.place();
  for (unsigned n = 0; n <= (fields.second - fields.first) % 16; ++n, place.offset += 8) {
    const DwarfRegister reg = (fields.first + n) % 16;
    stores ? fields.store(reg, 8, place) : fields.load(reg, 8, place);
  }
}

bool decode_storage(Fields& fields) {
  switch (fields.opcode) {
  case 0x4100: // la, lay
  case 0xe371:
    fields.load_address(fields.first, fields.place());
    break;
  case 0xe302: // ltg, lg
  case 0xe304:
    fields.load(fields.first, 8, fields.place());
    break;
  case 0x6800: // ld, ldy
  case 0xed65:
    fields.load(floating(fields.first), 8, fields.place());
    break;
  case 0xe324: // stg
    fields.store(fields.first, 8, fields.place());
    break;
  case 0x6000: // std, stdy
  case 0xed67:
    fields.store(floating(fields.first), 8, fields.place());
    break;
  case 0xeb04: // lmg, stmg
  case 0xeb24:
    move_multiple(fields, fields.opcode == 0xeb24);
    break;
  default:
    return false;
  }
  return true;
}

/// Capstone 4 has no vector instructions. The first 16 vector registers overlay f0-f15.
void decode_vector(Fields& fields) {
  const unsigned operation = fields.opcode & 0xffU;
  const unsigned first = fields.first + 16 * fields.field(36, 1);
  const unsigned last = operation == 0x36 ? fields.second + 16 * fields.field(37, 1) : first; // vlm
  switch (operation) {
  case 0x08: // vsteb, vsteh, vsteg, vstef
  case 0x09:
  case 0x0a:
  case 0x0b:
    return fields.store(Fields::other_data, std::array{1U, 2U, 8U, 4U}.at(operation - 0x08),
                        fields.place());
  case 0x0e: // vst
    return fields.store(Fields::other_data, 16, fields.place());
  case 0x1a: // vsceg, vscef, vstm, vstl
  case 0x1b:
  case 0x3e:
  case 0x3f:
    return fields.store_somewhere();
  case 0x21: // vlgv, lcbb
  case 0x27:
    return fields.opaque(fields.first);
  case 0xca: // comparisons that only set the condition code
  case 0xcb:
  case 0xd8:
  case 0xd9:
  case 0xdb:
    return;
  default:
    for (unsigned n = first; n <= last && n < 16; ++n) {
      fields.opaque(floating(n));
    }
  }
}

class ZDecoder final : public Decoder {
public:
  explicit ZDecoder(const Abi& abi) : abi_(abi) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.empty()) {
      return std::nullopt;
    }
    const std::size_t size = std::array<std::size_t, 4>{2, 4, 4, 6}.at(code[0] >> 6U);
    if (code.size() < size) {
      return std::nullopt;
    }
    Fields fields(abi_, address, code.first(size));
    if (code[0] == 0xe7) {
      decode_vector(fields);
    } else if (code[0] == 0xe6) { // Vector decimals, whose operands are in odd places.
      fields.unknown();
    } else if (!decode_flow(fields) && !decode_compare_and_branch(fields) &&
               !decode_immediate(fields) && !decode_between_registers(fields) &&
               !decode_storage(fields)) {
      std::optional<std::string> text = disassemble(code, address);
      if (!text) {
        text = text_without_capstone(fields);
      }
      text ? add_other_effects(fields, *text) : fields.unknown();
    }
    return fields.take();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return capstone_.text(code, address);
  }

private:
  const Abi& abi_;
  Capstone capstone_{CS_ARCH_SYSZ, static_cast<int>(CS_MODE_BIG_ENDIAN)};
};

} // namespace

Fields::Fields(const Abi& described, Address at, ByteView code)
    : BaseIndexEffects(described, at, static_cast<std::uint8_t>(code.size())),
      bits(load_unsigned(code, ByteOrder::big) << (48 - 8 * code.size())),
      opcode(whole_opcode(bits)) {}

Fields::Place Fields::place() const {
  const unsigned byte = opcode >> 8U;
  Place operand{.base = field(16, 4), .offset = field(20, 12)};
  if (byte == 0xe3 || byte == 0xeb || byte == 0xed) {
    operand.offset += signed_field(32, 8) * 0x1000;
  }
  const bool indexed = byte >> 6U == 1 || byte == 0xe3 || byte == 0xe7 || byte == 0xed;
  if (indexed && second != 0) {
    operand.index = second;
  }
  return operand;
}

std::unique_ptr<Decoder> make_decoder(const Abi& abi) { return std::make_unique<ZDecoder>(abi); }

} // namespace jitrig::s390x
