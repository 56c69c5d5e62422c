// Capstone 4 has no RISC-V, so effects come from the bit fields. They cover RV32GC and RV64GC, and
// the bit-manipulation and vector extensions, which keep their operands in the same places. Zcmp
// takes over older encodings, so an object must say that it uses it.

#include "targets/load_store_effects.hpp"
#include "targets/register_table.hpp"
#include "targets/riscv/family.hpp"
#include "targets/riscv/immediates.hpp"
#include "targets/riscv/registers.hpp"
#include "targets/riscv/zcmp.hpp"

namespace jitrig::riscv {
namespace {

class RiscvInstruction : public LoadStoreEffects {
public:
  RiscvInstruction(const Abi& abi, Address address, ByteView code, bool has_zcmp)
      : LoadStoreEffects(abi, address, static_cast<std::uint8_t>(code.size())),
        bits_(static_cast<std::uint32_t>(load_unsigned(code, ByteOrder::little))), rd_(field(7, 5)),
        rs1_(field(15, 5)), rs2_(field(20, 5)), funct3_(field(12, 3)), has_zcmp_(has_zcmp) {}

  void decode() {
    switch (field(0, 2)) {
    case 0:
      return quadrant_0();
    case 1:
      return quadrant_1();
    case 2:
      return quadrant_2();
    default:
      return full_size();
    }
  }

private:
  std::uint32_t field(unsigned first, unsigned count) const {
    return static_cast<std::uint32_t>(bit_field(bits_, first, count));
  }

  /// A procedure linkage table's `jalr t1` links a register, but is no call.
  static bool is_link(DwarfRegister reg) { return reg == ra || reg == t0; }

  void jump_and_link(DwarfRegister to) {
    instruction().flow = is_link(to) ? Flow::call : Flow::jump;
    link(to, instruction().size);
  }

  void jump_through(DwarfRegister to, DwarfRegister base, std::int64_t offset) {
    jump_and_link(to);
    if (to == zero && is_link(base) && offset == 0) {
      instruction().flow = Flow::ret;
    }
  }

  void full_size() {
    const unsigned width = 1U << (funct3_ & 3U);
    switch (field(0, 7)) {
    case 0x03:
      return load(rd_, width, rs1_, i_type.decode(bits_));
    case 0x23:
      return store(rs2_, width, rs1_, s_type.decode(bits_));
    case 0x07:
      return is_vector_access() ? void()
                                : load(floating + rd_, 1U << funct3_, rs1_, i_type.decode(bits_));
    case 0x27:
      return is_vector_access() ? store_somewhere()
                                : store(floating + rs2_, 1U << funct3_, rs1_, s_type.decode(bits_));
    case 0x0f:
      return; // fence
    case 0x13:
      return operate_on_immediate();
    case 0x1b:
      return funct3_ == 0 ? add_constant_32(rd_, rs1_, i_type.decode(bits_)) : compute(rd_, rs1_);
    case 0x33:
      return operate_on_registers();
    case 0x3b:
      return compute(rd_, rs1_, rs2_);
    case 0x17:
      return link(rd_, u_type.decode(bits_)); // auipc
    case 0x37:
      return set_constant(rd_, u_type.decode(bits_)); // lui
    case 0x2f:
      return atomic(width);
    case 0x43:
    case 0x47:
    case 0x4b:
    case 0x4f:
      return opaque(floating + rd_); // fmadd and its kin
    case 0x53:
      return operate_on_floating();
    case 0x57:
      return operate_on_vector();
    case 0x63:
      return branch(b_type.decode(bits_), true);
    case 0x67:
      return jump_through(rd_, rs1_, i_type.decode(bits_));
    case 0x6f:
      branch(j_type.decode(bits_), false);
      return jump_and_link(rd_);
    case 0x73:
      return system();
    default:
      return unknown();
    }
  }

  bool is_vector_access() const { return funct3_ == 0 || funct3_ > 4; }

  void operate_on_immediate() {
    const std::int64_t value = i_type.decode(bits_);
    switch (funct3_) {
    case 0:
      return add_constant(rd_, rs1_, value);
    case 6:
      return set_bits(rd_, rs1_, -1, value); // ori
    case 7:
      return set_bits(rd_, rs1_, value, 0); // andi
    default:
      return compute(rd_, rs1_);
    }
  }

  void operate_on_registers() {
    switch (field(25, 7) << 3U | funct3_) {
    case 0x000:
      return add(rd_, rs1_, rs2_);
    case 0x100:
      return subtract(rd_, rs1_, rs2_);
    case 0x006:
      return bitwise_or(rd_, rs1_, rs2_);
    default:
      return compute(rd_, rs1_, rs2_);
    }
  }

  void atomic(unsigned width) {
    if (field(27, 5) == 2) { // lr
      return load(rd_, width, rs1_, 0);
    }
    store(other_data, width, rs1_, 0);
    opaque(rd_);
  }

  void operate_on_floating() {
    const unsigned size = field(25, 2) == 1 ? 8 : 0; // Only a double fills a register.
    switch (field(27, 5)) {
    case 0x04: // fsgnj of one register is fmv.
      return move(floating + rd_, floating + rs1_, funct3_ == 0 && rs1_ == rs2_ ? size : 0);
    case 0x14:
    case 0x18:
      return opaque(rd_); // Comparisons and conversions to an integer
    case 0x1c:
      return move(rd_, floating + rs1_, funct3_ == 0 && rs2_ == 0 ? size : 0); // fmv.x.d
    case 0x1e:
      return move(floating + rd_, rs1_, rs2_ == 0 ? size : 0); // fmv.d.x
    default:
      return opaque(floating + rd_);
    }
  }

  void operate_on_vector() {
    const bool to_scalar = field(26, 6) == 0x10;
    if (funct3_ == 7 || (funct3_ == 2 && to_scalar)) { // vsetvl, vmv.x.s, vcpop, vfirst
      opaque(rd_);
    } else if (funct3_ == 1 && to_scalar) { // vfmv.f.s
      opaque(floating + rd_);
    }
  }

  void system() {
    if (bits_ == 0x00000073) { // ecall
      system_call(register_range(a0, a0));
    } else if (bits_ == 0x00100073 || bits_ == 0xc0001073) { // ebreak, unimp
      trap();
    } else {
      opaque(rd_);
    }
  }

  /// The forms that quadrants 0 and 2 share: bits 13 and 14 give the type, and bit 15 a store.
  void compressed_access(std::uint32_t number, DwarfRegister base, const Immediate& word_offset,
                         const Immediate& double_offset) {
    const std::uint32_t type = field(13, 2);
    const bool is_floating = type == 1 || (type == 3 && !is_64_bit());
    const unsigned size = type == 1 || (type == 3 && is_64_bit()) ? 8 : 4;
    const DwarfRegister reg = is_floating ? floating + number : number;
    const std::int64_t offset = (size == 8 ? double_offset : word_offset).decode(bits_);
    field(15, 1) != 0 ? store(reg, size, base, offset) : load(reg, size, base, offset);
  }

  /// Zcb's loads and stores of bytes and halves.
  void narrow_access(DwarfRegister reg, DwarfRegister base) {
    const unsigned size = 1 + field(10, 1);
    const std::int64_t offset = field(5, 1) << 1U | (size == 1 ? field(6, 1) : 0);
    if (field(12, 1) != 0) {
      return unknown();
    }
    field(11, 1) != 0 ? store(reg, size, base, offset) : load(reg, size, base, offset);
  }

  void move_pair() {
    const std::array saved{saved_register(field(7, 3)), saved_register(field(2, 3))};
    for (unsigned index = 0; index < saved.size(); ++index) {
      field(6, 1) != 0 ? add_constant(a0 + index, saved.at(index), 0)
                       : add_constant(saved.at(index), a0 + index, 0);
    }
  }

  /// The last register of the list is at the top of the frame, and ra is the lowest.
  void push_or_pop(const PushedList& list) {
    const unsigned word = abi().address_size;
    const bool pushes = field(9, 2) == 0;
    std::int64_t offset = (pushes ? 0 : list.frame) - std::int64_t{word} * (list.saved + 1);
    for (unsigned index = 0; index <= list.saved; ++index, offset += word) {
      const DwarfRegister reg = index == 0 ? ra : saved_register(index - 1);
      pushes ? store(reg, word, sp, offset) : load(reg, word, sp, offset);
    }
    add_constant(sp, sp, pushes ? -list.frame : list.frame);
    if (field(9, 2) == 2) { // cm.popretz
      set_constant(a0, 0);
    }
    instruction().flow = field(10, 1) != 0 ? Flow::ret : Flow::next;
  }

  void zcmp() {
    const std::optional<PushedList> list = PushedList::of(bits_, abi().address_size);
    if (field(10, 3) == 3 && field(5, 1) != 0) {
      move_pair();
    } else if (field(11, 2) == 3 && field(8, 1) == 0 && list) {
      push_or_pop(*list);
    } else {
      unknown();
    }
  }

  void quadrant_0() {
    const DwarfRegister reg = 8 + field(2, 3);
    switch (field(13, 3)) {
    case 0:
      return c_addi4spn.decode(bits_) == 0 ? trap()
                                           : add_constant(reg, sp, c_addi4spn.decode(bits_));
    case 4:
      return narrow_access(reg, 8 + field(7, 3));
    default:
      return compressed_access(reg, 8 + field(7, 3), c_lw, c_ld);
    }
  }

  void quadrant_1() {
    const std::int64_t value = c_addi.decode(bits_);
    switch (field(13, 3)) {
    case 0:
      return add_constant(rd_, rd_, value);
    case 1: // c.addiw, which is c.jal on RV32
      if (is_64_bit()) {
        return add_constant_32(rd_, rd_, value);
      }
      branch(c_j.decode(bits_), false);
      return jump_and_link(ra);
    case 2:
      return set_constant(rd_, value); // c.li
    case 3:
      return rd_ == sp ? add_constant(sp, sp, c_addi16sp.decode(bits_))
                       : set_constant(rd_, value * 0x1000);
    case 4:
      return compressed_arithmetic(value);
    case 5:
      return branch(c_j.decode(bits_), false);
    default:
      return branch(c_beqz.decode(bits_), true);
    }
  }

  void compressed_arithmetic(std::int64_t value) {
    const DwarfRegister reg = 8 + field(7, 3);
    const DwarfRegister other = 8 + field(2, 3);
    if (field(10, 2) == 2) { // c.andi
      set_bits(reg, reg, value, 0);
    } else if (field(10, 3) == 3 && field(5, 2) == 0) { // c.sub
      subtract(reg, reg, other);
    } else {
      compute(reg, reg, field(10, 2) == 3 ? other : zero);
    }
  }

  void quadrant_2() {
    const DwarfRegister source = field(2, 5);
    if (has_zcmp_ && field(13, 3) == 5) {
      return zcmp();
    }
    switch (field(13, 3)) {
    case 0:
      return compute(rd_, rd_); // c.slli
    case 1:
    case 2:
    case 3:
      return compressed_access(rd_, sp, c_lwsp, c_ldsp);
    case 4:
      break;
    default:
      return compressed_access(source, sp, c_swsp, c_sdsp);
    }
    const bool second_form = field(12, 1) != 0;
    if (source != zero) { // c.mv, c.add
      add(rd_, second_form ? rd_ : zero, source);
    } else if (rd_ != zero) { // c.jr, c.jalr
      jump_through(second_form ? ra : zero, rd_, 0);
    } else { // c.ebreak
      trap();
    }
  }

  std::uint32_t bits_;
  std::uint32_t rd_;
  std::uint32_t rs1_;
  std::uint32_t rs2_;
  std::uint32_t funct3_;
  bool has_zcmp_;
};

class RiscvDecoder final : public Decoder {
public:
  RiscvDecoder(const Abi& abi, bool has_zcmp) : abi_(abi), has_zcmp_(has_zcmp) {}

  bool may_use_vectors(ByteView code) const override {
    // Any function that preserves one must load it again, as a whole register or group.
    for (; code.size() >= 4; code = code.subspan((code[0] & 3U) == 3 ? 4 : 2)) {
      const std::uint64_t word = load_unsigned(code.first(4), ByteOrder::little);
      if ((word & 0x1ff0007fU) == 0x02800007 && bit_field(word, 12, 3) - 1 > 3) {
        return true;
      }
    }
    return false;
  }

  std::optional<Instruction> decode(ByteView code, Address address) override {
    // No standard extension uses the encodings of more than 4 bytes.
    if (code.empty() || (code[0] & 0x1fU) == 0x1f) {
      return std::nullopt;
    }
    const std::size_t size = (code[0] & 3U) == 3 ? 4 : 2;
    if (code.size() < size) {
      return std::nullopt;
    }
    RiscvInstruction instruction(abi_, address, code.first(size), has_zcmp_);
    instruction.decode();
    return instruction.take();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    const std::optional<Instruction> instruction = decode(code, address);
    return instruction ? spell(abi_, code.first(instruction->size), address, has_zcmp_)
                       : std::nullopt;
  }

private:
  const Abi& abi_;
  bool has_zcmp_;
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) {
  return std::make_unique<RiscvDecoder>(abi, false);
}

Decoder* decoder_for_attributes(const Abi& abi, std::string_view attributes) {
  // They keep no state, so threads may share them.
  static RiscvDecoder for_32(*find_abi("riscv32"), true);
  static RiscvDecoder for_64(*find_abi("riscv64"), true);
  // Zcmt's jumps through a table take some of the same encodings.
  if (attributes.find("_zcmp") == std::string_view::npos &&
      attributes.find("_zcmt") == std::string_view::npos) {
    return nullptr;
  }
  return abi.address_size == 8 ? &for_64 : &for_32;
}

} // namespace jitrig::riscv
