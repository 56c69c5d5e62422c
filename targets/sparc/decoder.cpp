// Capstone does not say which registers a SPARC instruction writes, so effects come from the bit
// fields. A window is described as if it reached memory at once: `save` stores the old one where a
// flush would put it, and `restore` loads it from there.

#include "targets/capstone.hpp"
#include "targets/load_store_effects.hpp"
#include "targets/sparc/family.hpp"

namespace jitrig::sparc {

namespace {

constexpr unsigned restore_op3 = 0x3d;

class Word : public LoadStoreEffects {
public:
  /// `following` is the next instruction, or zero.
  Word(const Abi& described, Address at, std::uint32_t bits, std::uint32_t following)
      : LoadStoreEffects(described, at, 4), bits_(bits), following_(following) {}

  void decode() {
    switch (field(30, 2)) {
    case 0:
      return branch_or_sethi();
    case 1:
      branch(4 * sign_extend(bits_, 30), false);
      return call(o7);
    case 2:
      return arithmetic();
    default:
      return memory();
    }
  }

private:
  unsigned field(unsigned first, unsigned count) const {
    return static_cast<unsigned>(bit_field(bits_, first, count));
  }

  void sum(DwarfRegister to) {
    has_immediate_ ? add_constant(to, rs1_, immediate_) : add(to, rs1_, rs2_);
  }

  void branch_or_sethi() {
    switch (field(22, 3)) {
    case 1: // with prediction
    case 5:
      return branch_on(field(25, 4), sign_extend(bits_, 19));
    case 2:
    case 6:
      return branch_on(field(25, 4), sign_extend(bits_, 22));
    case 3:
      if (field(28, 1) != 0) { // SPARC T4's compare-and-branch has no delay slot.
        return branch(4 * sign_extend(field(19, 2) << 8U | field(5, 8), 10), true);
      }
      return branch_on(1, sign_extend(field(20, 2) << 14U | field(0, 14), 16));
    case 4:
      return set_constant(rd_, std::int64_t{field(0, 22)} << 10U);
    default:
      return trap();
    }
  }

  void branch_on(unsigned condition, std::int64_t words) {
    constexpr unsigned never = 0;
    constexpr unsigned always = 8;
    const bool annuls = field(29, 1) != 0;
    if (condition == never && !annuls) {
      return;
    }
    const bool conditional = condition != never && condition != always;
    branch(condition == never ? 8 : 4 * words, conditional);
    const DelaySlot annulled = conditional ? DelaySlot::if_taken : DelaySlot::never;
    instruction().delay_slot = annuls ? annulled : DelaySlot::always;
  }

  /// Compilers write a tail call as a call whose delay slot undoes the link: by closing the window,
  /// or in a leaf by moving the old link back.
  bool delay_slot_discards_link() const {
    const auto op3 = bit_field(following_, 19, 6);
    const bool moves_to_link = op3 == 0x02 && bit_field(following_, 25, 5) == o7;
    return bit_field(following_, 30, 2) == 2 && (op3 == restore_op3 || moves_to_link);
  }

  void call(DwarfRegister to) {
    link(to, 0);
    const bool reads_pc = instruction().target == address() + 8;
    const bool returns = to == o7 && !reads_pc && !delay_slot_discards_link();
    instruction().flow = returns ? Flow::call : Flow::jump;
    instruction().delay_slot = DelaySlot::always;
  }

  void jump_and_link() {
    call(rd_);
    if (rd_ == g0 && (rs1_ == o7 || rs1_ == i7) && (immediate_ == 8 || immediate_ == 12)) {
      instruction().flow = Flow::ret;
    }
  }

  /// `result` is the register of the new window that the instruction itself writes.
  void open_window(DwarfRegister result) {
    for (DwarfRegister reg = l0; reg <= i7; ++reg) {
      store(reg, 8, sp, spill_offset(reg));
    }
    for (DwarfRegister reg = o0; reg <= i7; ++reg) {
      if (reg != result) {
        reg >= i0 ? add_constant(reg, reg - i0 + o0, 0) : opaque(reg);
      }
    }
    sum(result);
  }

  void close_window(DwarfRegister result) {
    for (DwarfRegister reg = o0; reg <= i7; ++reg) {
      if (reg != result) {
        reg < l0 ? add_constant(reg, reg - o0 + i0, 0) : load(reg, 8, fp, spill_offset(reg));
      }
    }
    sum(result);
  }

  void software_trap() {
    constexpr unsigned always = 8;
    const unsigned number = field(0, 7);
    if (field(25, 4) != always || number == 0x03) { // 3 flushes the windows.
      return;
    }
    if (number == 0x6d || number == 0x10) {
      system_call(1U << g1 | 3U << o0);
    } else if (number == 0x6e || number == 0x6f) { // getcontext, setcontext
      system_call(0);
      unknown();
    } else {
      trap();
    }
  }

  void integer_operation(unsigned operation) {
    if (operation == 0x00) {
      sum(rd_);
    } else if (operation == 0x04) {
      has_immediate_ ? add_constant(rd_, rs1_, -immediate_) : subtract(rd_, rs1_, rs2_);
    } else if (operation == 0x02) {
      has_immediate_ ? set_bits(rd_, rs1_, -1, immediate_) : bitwise_or(rd_, rs1_, rs2_);
    } else if (has_immediate_ && (operation == 0x01 || operation == 0x05)) { // and, andn
      set_bits(rd_, rs1_, operation == 0x01 ? immediate_ : ~immediate_, 0);
    } else if (operation == 0x08 || operation == 0x0c ||
               operation >= 0x0e) { // These read ccr or y.
      opaque(rd_);
    } else {
      compute(rd_, rs1_, rs2_);
    }
  }

  /// The VIS instructions that write a general register.
  bool vis_writes_integer() const {
    const unsigned opf = field(5, 9);
    return opf <= 0x1b || (opf >= 0x20 && opf <= 0x2f) || opf == 0x3f ||
           (opf >= 0x110 && opf <= 0x116) || (opf >= 0x120 && opf <= 0x12f);
  }

  void arithmetic() {
    switch (op3_) {
    case 0x25: // shifts, sdivx, popc
    case 0x26:
    case 0x27:
    case 0x2d:
    case 0x2e:
      return compute(rd_, rs1_, rs2_);
    case 0x28: // rd, membar
      return rs1_ == 5 ? link(rd_, 0) : opaque(rd_);
    case 0x2b: // flushw, wr, floating point, flush
    case 0x30:
    case 0x34:
    case 0x35:
    case 0x37:
    case 0x3b:
      return;
    case 0x36:
      return opaque(vis_writes_integer() ? rd_ : g0);
    case 0x38:
      return jump_and_link();
    case 0x39: // `return` closes the window before its delay slot.
      close_window(g0);
      instruction().flow = Flow::ret;
      instruction().delay_slot = DelaySlot::always;
      return;
    case 0x3a:
      return software_trap();
    case 0x3c:
      return open_window(rd_);
    case restore_op3:
      return close_window(rd_);
    default:
      if (op3_ < 0x20) { // Bit 4 only sets the condition codes.
        return integer_operation(op3_ % 16);
      }
      return op3_ < 0x30 ? opaque(rd_) : unknown();
    }
  }

  void load_here(unsigned size) { load(rd_, size, rs1_, immediate_, rs2_); }
  void store_here(DwarfRegister from, unsigned size) { store(from, size, rs1_, immediate_, rs2_); }

  void integer_memory() {
    switch (op3_) {
    case 0x00:
      return load_here(4);
    case 0x01:
    case 0x02:
      return load_here(op3_);
    case 0x0b:
      return load_here(8);
    case 0x04:
      return store_here(rd_, 4);
    case 0x05:
    case 0x06:
      return store_here(rd_, op3_ - 4);
    case 0x0e:
      return store_here(rd_, 8);
    case 0x07: // std
      return store_here(other_data, 8);
    case 0x14: // Another address space may reverse the bytes, or store a whole block.
    case 0x15:
    case 0x16:
    case 0x17:
    case 0x1e:
      return store_somewhere();
    default:
      opaque(rd_);
      if (op3_ % 16 == 0x03) { // ldd
        opaque(rd_ | 1U);
      } else if (op3_ % 16 == 0x0d || op3_ % 16 == 0x0f) { // ldstub, swap
        store_somewhere();
      }
    }
  }

  void memory() {
    if (op3_ < 0x20) {
      integer_memory();
    } else if (op3_ == 0x3c || op3_ == 0x3e) { // cas, casx
      opaque(rd_);
      store(other_data, op3_ == 0x3c ? 4 : 8, rs1_, 0);
    } else if (op3_ == 0x24 || op3_ == 0x25) { // stf, stfsr and stxfsr
      store_here(other_data, op3_ == 0x25 && rd_ == 1 ? 8 : 4);
    } else if (op3_ == 0x26 || op3_ == 0x27) { // stqf, stdf
      store_here(other_data, op3_ == 0x26 ? 16 : 8);
    } else if (op3_ >= 0x34 && op3_ <= 0x37) {
      store_somewhere();
    }
  }

  std::uint32_t bits_;
  std::uint32_t following_;
  unsigned rd_ = field(25, 5);
  unsigned op3_ = field(19, 6);
  unsigned rs1_ = field(14, 5);
  bool has_immediate_ = field(13, 1) != 0;
  unsigned rs2_ = has_immediate_ ? g0 : field(0, 5);
  std::int64_t immediate_ = has_immediate_ ? sign_extend(bits_, 13) : 0;
};

std::uint32_t word_at(ByteView code, std::size_t offset) {
  return code.size() < offset + 4
             ? 0
             : static_cast<std::uint32_t>(load_unsigned(code.subspan(offset, 4), ByteOrder::big));
}

class SparcDecoder final : public Decoder {
public:
  explicit SparcDecoder(const Abi& abi) : abi_(abi) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.size() < 4) {
      return std::nullopt;
    }
    Word word(abi_, address, word_at(code, 0), word_at(code, 4));
    word.decode();
    return word.take();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return capstone_.text(code, address);
  }

private:
  const Abi& abi_;
  Capstone capstone_ = Capstone(CS_ARCH_SPARC, CS_MODE_BIG_ENDIAN | CS_MODE_V9);
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) {
  return std::make_unique<SparcDecoder>(abi);
}

} // namespace jitrig::sparc
