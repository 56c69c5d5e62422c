// Capstone has no LoongArch before version 6, so effects come from the bit fields. Opcodes grow
// from the top of the word, and operands keep their places: rd, rj and rk from the bottom.

#include "targets/load_store_effects.hpp"
#include "targets/loongarch/family.hpp"
#include "targets/loongarch/registers.hpp"
#include "targets/register_table.hpp"

namespace jitrig::loongarch {
namespace {

class LoongArchWord : public LoadStoreEffects {
public:
  LoongArchWord(const Abi& abi, Address address, std::uint32_t word)
      : LoadStoreEffects(abi, address, 4), word_(word), rd_(field(0, 5)), rj_(field(5, 5)),
        rk_(field(10, 5)) {}

  void decode() {
    const std::uint32_t opcode = field(26, 6);
    if (opcode >= 0x10 && opcode <= 0x1b) {
      return transfer(opcode);
    }
    switch (opcode) {
    case 0x00:
      return operate();
    case 0x02:
      return opaque(floating + rd_); // fmadd and its kin
    case 0x03: // Scalar comparisons set a flag. Vector ones and selections write a register.
      return field(22, 4) == 0 ? void() : opaque(floating + rd_);
    case 0x04:
      return add_constant(rd_, rj_, signed_field(10, 16) * 0x10000); // addu16i.d
    case 0x05:
    case 0x06:
    case 0x07:
      return upper_immediate();
    case 0x08:
    case 0x09:
      return access_by_words();
    case 0x0a:
      return access(field(22, 4), signed_field(10, 12), zero);
    case 0x0b:
      return access_vector(field(22, 2), signed_field(10, 12), zero);
    case 0x0c:
      return field(24, 1) != 0 ? store_somewhere() : opaque(floating + rd_); // vstelm, vldrepl
    case 0x0e:
      return access_indexed();
    case 0x1c:
    case 0x1d:
      return operate_on_vector();
    default:
      return unknown();
    }
  }

private:
  std::uint32_t field(unsigned first, unsigned count) const {
    return static_cast<std::uint32_t>(bit_field(word_, first, count));
  }
  std::int64_t signed_field(unsigned first, unsigned count) const {
    return sign_extend(field(first, count), count);
  }
  std::int64_t branch_distance(unsigned bits) const {
    return sign_extend(field(0, bits - 16) << 16U | field(10, 16), bits) * 4;
  }

  void transfer(std::uint32_t opcode) {
    switch (opcode) {
    case 0x10:
    case 0x11:
    case 0x12:
      return branch(branch_distance(21), true);
    case 0x13: // jirl. A procedure linkage table links a temporary, which is no call.
      instruction().flow = rd_ == ra ? Flow::call : Flow::jump;
      if (rd_ == zero && rj_ == ra && field(10, 16) == 0) {
        instruction().flow = Flow::ret;
      }
      return link(rd_, 4);
    case 0x14:
      return branch(branch_distance(26), false);
    case 0x15:
      branch(branch_distance(26), false);
      instruction().flow = Flow::call;
      return link(ra, 4);
    default:
      return branch(branch_distance(16), true);
    }
  }

  void upper_immediate() {
    const std::int64_t value = signed_field(5, 20);
    switch (field(25, 7)) {
    case 0x0a:
      return set_constant(rd_, value << 12); // lu12i.w
    case 0x0b:
      return set_bits(rd_, rd_, 0xffffffff, value << 32); // lu32i.d
    case 0x0c:
      return link(rd_, value << 2); // pcaddi
    case 0x0d:
      return link(rd_, (value << 12) - static_cast<std::int64_t>(address() & 0xfffU)); // pcalau12i
    case 0x0e:
      return link(rd_, value << 12); // pcaddu12i
    default:
      return link(rd_, value << 18); // pcaddu18i
    }
  }

  void operate() {
    const std::int64_t value = signed_field(10, 12);
    switch (field(22, 4)) {
    case 0x0:
      return operate_on_registers();
    case 0x2: // bstrins.d, which aligns when it inserts zeros
      if (rj_ != zero) {
        return compute(rd_, rd_, rj_);
      }
      return set_bits(rd_, rd_,
                      static_cast<std::int64_t>(~register_range(field(10, 6), field(16, 6))), 0);
    case 0x1:
    case 0x3:
    case 0x8:
    case 0x9:
    case 0xf:
      return compute(rd_, rj_);
    case 0x4:
      return operate_on_floating();
    case 0xa:
      return add_constant_32(rd_, rj_, value);
    case 0xb:
      return add_constant(rd_, rj_, value);
    case 0xc:
      return set_bits(rd_, rj_, static_cast<std::int64_t>(low_bits(52)), value << 52); // lu52i.d
    case 0xd:
      return set_bits(rd_, rj_, field(10, 12), 0); // andi
    case 0xe:
      return set_bits(rd_, rj_, -1, field(10, 12)); // ori
    default:
      return unknown();
    }
  }

  void operate_on_registers() {
    switch (field(15, 7)) {
    case 0x00:
      return operate_on_one_register();
    case 0x02:
    case 0x03:
      return; // asrtle.d, asrtgt.d
    case 0x21:
      return add(rd_, rj_, rk_);
    case 0x23:
      return subtract(rd_, rj_, rk_);
    case 0x2a:
      return bitwise_or(rd_, rj_, rk_);
    case 0x54:
    case 0x55:
      return trap(); // break, dbcl
    case 0x56:
      return system_call(register_range(a0, a0) | register_range(t0, t8));
    default:
      return compute(rd_, rj_, rk_);
    }
  }

  void operate_on_one_register() {
    if (word_ == 0) {
      trap();
    } else if (rk_ < 0x04) { // Binary translation
      unknown();
    } else if (rk_ < 0x18) {
      compute(rd_, rj_);
    } else { // rdtime, which also writes rj, and cpucfg
      opaque(rd_);
      opaque(rk_ == 0x1b || rj_ == rd_ ? zero : rj_);
    }
  }

  void operate_on_floating() {
    switch (word_ >> 10U) {
    case 0x4526:
      return move(floating + rd_, floating + rj_, 8); // fmov.d
    case 0x452a:
      return move(floating + rd_, rj_, 8); // movgr2fr.d
    case 0x452e:
      return move(rd_, floating + rj_, 8); // movfr2gr.d
    case 0x452d:
    case 0x452f:
    case 0x4532:
    case 0x4537:
      return opaque(rd_); // Other moves to rd
    case 0x4530:
    case 0x4534:
    case 0x4536:
      return; // Moves to the status and the flags
    default:
      return opaque(floating + rd_);
    }
  }

  void operate_on_vector() {
    const std::uint32_t operation = field(10, 16);
    if (operation >= 0xbbe0 && operation < 0xbd00 && field(15, 3) == 7) { // vpickve2gr
      opaque(rd_);
    } else if (operation < 0xa726 || operation > 0xa72f) { // The vset tests write only a flag.
      opaque(floating + rd_);
    }
  }

  /// ll, sc, ldptr and stptr, whose offset counts words.
  void access_by_words() {
    const unsigned size = field(25, 1) != 0 ? 8 : 4;
    const std::int64_t offset = signed_field(10, 14) * 4;
    if (field(24, 1) == 0) {
      load(rd_, size, rj_, offset);
    } else if (field(26, 1) != 0) {
      store(rd_, size, rj_, offset);
    } else {
      store(other_data, size, rj_, offset);
      opaque(rd_);
    }
  }

  /// The sixteen kinds of ld, st, preld, fld and fst.
  void access(std::uint32_t kind, std::int64_t offset, DwarfRegister index) {
    const bool is_floating = kind >= 12;
    const DwarfRegister reg = is_floating ? floating + rd_ : rd_;
    const unsigned size = is_floating ? 4U << (kind >> 1U & 1U) : 1U << (kind & 3U);
    if (is_floating ? (kind & 1U) != 0 : kind >> 2U == 1) {
      store(reg, size, rj_, offset, index);
    } else if (kind != 11) {
      load(reg, size, rj_, offset, index);
    }
  }

  /// A floating-point register is the first 8 bytes of a vector one.
  void access_vector(std::uint32_t kind, std::int64_t offset, DwarfRegister index) {
    if ((kind & 1U) == 0) {
      return load(floating + rd_, 8, rj_, offset, index);
    }
    store(floating + rd_, 8, rj_, offset, index);
    store(other_data, kind == 1 ? 8 : 24, rj_, offset + 8, index);
  }

  void access_indexed() {
    const std::uint32_t operation = field(15, 11);
    const std::uint32_t kind = operation / 8;
    if (kind < 16 && operation % 8 == 0) {
      // fldx.d and fstx.s have each other's places.
      access(kind == 13 || kind == 14 ? 27 - kind : kind, 0, rk_);
    } else if (kind < 20 && operation % 8 == 0) {
      access_vector(kind % 4, 0, rk_);
    } else if (operation >= 0xb0 && operation < 0xe4) { // Atomic operations
      const unsigned size = operation >= 0xc0   ? 4U << (operation & 1U)
                            : operation >= 0xb8 ? 1U << (operation & 1U)
                                                : 1U << (operation & 3U);
      store(other_data, size, rj_, 0);
      opaque(rd_);
    } else if (operation != 0xe4 && operation != 0xe5) { // dbar, ibar
      unknown();
    }
  }

  std::uint32_t word_;
  std::uint32_t rd_;
  std::uint32_t rj_;
  std::uint32_t rk_;
};

class LoongArchDecoder final : public Decoder {
public:
  explicit LoongArchDecoder(const Abi& abi) : abi_(abi) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.size() < 4) {
      return std::nullopt;
    }
    LoongArchWord word(abi_, address,
                       static_cast<std::uint32_t>(load_unsigned(code.first(4), ByteOrder::little)));
    word.decode();
    return word.take();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return code.size() < 4
               ? std::nullopt
               : spell(abi_,
                       static_cast<std::uint32_t>(load_unsigned(code.first(4), ByteOrder::little)),
                       address);
  }

private:
  const Abi& abi_;
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) {
  return std::make_unique<LoongArchDecoder>(abi);
}

} // namespace jitrig::loongarch
