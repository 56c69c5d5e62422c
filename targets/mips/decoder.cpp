// Capstone names the register that most instructions write. It hides fields behind aliases (`move`,
// `b`, `negu`), and knows no delay slots, so those that shape a frame are read from their bits.

#include "targets/capstone.hpp"
#include "targets/load_store_effects.hpp"
#include "targets/mips/family.hpp"
#include "targets/mips/registers.hpp"
#include "targets/register_table.hpp"

namespace jitrig::mips {
namespace {

/// One instruction, whose fields have the names of the architecture manual.
class MipsWord : public LoadStoreEffects {
public:
  MipsWord(const Abi& abi, Address address, std::uint32_t word)
      : LoadStoreEffects(abi, address, 4), word_(word), opcode_(field(26, 6)), rs_(field(21, 5)),
        rt_(field(16, 5)), rd_(field(11, 5)), function_(field(0, 6)),
        immediate_(sign_extend(word, 16)) {}

  /// False for an instruction that is left to Capstone.
  bool decode() {
    switch (opcode_) {
    case 0x00:
      return special();
    case 0x01:
      return register_immediate();
    case 0x11:
      return coprocessor_1();
    case 0x13:
      return coprocessor_1_extended();
    case 0x1f:
      return hardware_register();
    default:
      return jump_or_branch() || arithmetic_immediate() || load_or_store();
    }
  }

private:
  std::uint32_t field(unsigned first, unsigned count) const {
    return static_cast<std::uint32_t>(bit_field(word_, first, count));
  }

  /// A "likely" branch annuls its delay slot when it falls through.
  void delayed_branch(bool conditional, bool likely) {
    branch(4 + immediate_ * 4, conditional);
    instruction().delay_slot = likely ? DelaySlot::if_taken : DelaySlot::always;
  }

  void delayed_jump(DwarfRegister link_to) {
    instruction().flow = link_to == zero ? Flow::jump : Flow::call;
    instruction().delay_slot = DelaySlot::always;
    link(link_to, 8);
  }

  bool jump_or_branch() {
    if (opcode_ == 0x02 || opcode_ == 0x03) { // j, jal
      delayed_jump(opcode_ == 0x03 ? ra : zero);
      instruction().target = ((address() + 4) & ~low_bits(28)) | field(0, 26) << 2U;
      return true;
    }
    if ((opcode_ & 0x2cU) == 0x04) { // beq, bne, blez, bgtz and their likely forms
      const bool always = (opcode_ & 3U) == 0 && rs_ == rt_;
      delayed_branch(!always, (opcode_ & 0x10U) != 0);
      return true;
    }
    return false;
  }

  bool register_immediate() {
    if (rt_ == 0x17) { // sigrie
      trap();
      return true;
    }
    if ((rt_ & 0x0cU) != 0) { // Conditional traps and synci write nothing.
      return (rt_ & 0x18U) == 0x08 || rt_ == 0x1f;
    }
    const bool links = (rt_ & 0x10U) != 0;
    const bool if_not_negative = (rt_ & 1U) != 0;
    if (links) {
      link(ra, 8);
    }
    if (links && rs_ == zero && rt_ == 0x10) { // nal reads the program counter and never branches.
      return true;
    }
    delayed_branch(rs_ != zero || !if_not_negative, (rt_ & 2U) != 0);
    instruction().flow = links ? Flow::call : Flow::jump;
    return true;
  }

  bool special() {
    // On a 64-bit machine, addu and subu work on the low halves.
    const bool full_width = (function_ >= 0x2c) == is_64_bit();
    switch (function_) {
    case 0x08: // jr
    case 0x09: // jalr
      delayed_jump(rd_);
      if (rs_ == ra && rd_ == zero) {
        instruction().flow = Flow::ret;
      }
      return true;
    case 0x0c: // The kernel keeps only the arguments and the callee-saved registers.
      system_call(register_range(1, 3) | register_range(7, 15) | register_range(24, 25));
      return true;
    case 0x0d:
      trap();
      return true; // break
    case 0x10:
    case 0x12:
      opaque(rd_);
      return true; // mfhi, mflo
    case 0x20:
    case 0x21:
    case 0x2c:
    case 0x2d: // add, addu, dadd, daddu
      full_width ? add(rd_, rs_, rt_) : compute(rd_, rs_, rt_);
      return true;
    case 0x22:
    case 0x23:
    case 0x2e:
    case 0x2f: // sub, subu, dsub, dsubu
      full_width ? subtract(rd_, rs_, rt_) : compute(rd_, rs_, rt_);
      return true;
    case 0x25:
      bitwise_or(rd_, rs_, rt_);
      return true;
    case 0x34: // teq
      if (rs_ == rt_) {
        trap();
      }
      return true;
    default:
      return false;
    }
  }

  bool hardware_register() {
    if (function_ == 0x3b) { // rdhwr
      opaque(rt_);
    }
    return function_ == 0x3b;
  }

  bool arithmetic_immediate() {
    switch (opcode_) {
    case 0x08:
    case 0x09:
      add_constant_32(rt_, rs_, immediate_);
      return true; // addi, addiu
    case 0x18:
    case 0x19:
      add_constant(rt_, rs_, immediate_);
      return true; // daddi, daddiu
    case 0x0c:
      set_bits(rt_, rs_, field(0, 16), 0);
      return true; // andi
    case 0x0d:
      set_bits(rt_, rs_, -1, field(0, 16));
      return true; // ori
    case 0x0f:
      set_constant(rt_, immediate_ * 0x10000);
      return true; // lui
    default:
      return false;
    }
  }

  bool load_or_store() {
    const bool big = abi().byte_order == ByteOrder::big;
    switch (opcode_) {
    case 0x20:
    case 0x24:
      load(rt_, 1, rs_, immediate_);
      return true;
    case 0x21:
    case 0x25:
      load(rt_, 2, rs_, immediate_);
      return true;
    case 0x23:
    case 0x27:
    case 0x30:
      load(rt_, 4, rs_, immediate_);
      return true;
    case 0x34:
    case 0x37:
      load(rt_, 8, rs_, immediate_);
      return true;
    case 0x1a:
    case 0x1b:
    case 0x22:
    case 0x26:
      opaque(rt_);
      return true; // ldl, ldr, lwl, lwr
    case 0x28:
      store(rt_, 1, rs_, immediate_);
      return true;
    case 0x29:
      store(rt_, 2, rs_, immediate_);
      return true;
    case 0x2b:
      store(rt_, 4, rs_, immediate_);
      return true;
    case 0x3f:
      store(rt_, 8, rs_, immediate_);
      return true;
    // swl, swr, sdl and sdr each write part of an unaligned word, starting from one of its ends.
    case 0x2a:
      store(other_data, 4, rs_, immediate_ - (big ? 0 : 3));
      return true;
    case 0x2e:
      store(other_data, 4, rs_, immediate_ - (big ? 3 : 0));
      return true;
    case 0x2c:
      store(other_data, 8, rs_, immediate_ - (big ? 0 : 7));
      return true;
    case 0x2d:
      store(other_data, 8, rs_, immediate_ - (big ? 7 : 0));
      return true;
    case 0x38:
    case 0x3c: // sc, scd
      store(other_data, opcode_ == 0x38 ? 4 : 8, rs_, immediate_);
      opaque(rt_);
      return true;
    case 0x31:
      load(floating + rt_, 4, rs_, immediate_);
      return true;
    case 0x39:
      store(floating + rt_, 4, rs_, immediate_);
      return true;
    case 0x35:
      load_double(rt_, immediate_, zero);
      return true;
    case 0x3d:
      store_double(rt_, immediate_, zero);
      return true;
    case 0x2f:
    case 0x33:
      return true; // cache, pref
    default:
      return false;
    }
  }

  // o32 lists only the low word of a double.
  std::int64_t low_word() const { return abi().byte_order == ByteOrder::big ? 4 : 0; }

  void load_double(std::uint32_t number, std::int64_t offset, DwarfRegister index) {
    load(floating + number, abi().address_size, rs_, offset + (is_64_bit() ? 0 : low_word()),
         index);
  }

  void store_double(std::uint32_t number, std::int64_t offset, DwarfRegister index) {
    if (is_64_bit()) {
      store(floating + number, 8, rs_, offset, index);
    } else {
      store(floating + number, 4, rs_, offset + low_word(), index);
      store(other_data, 4, rs_, offset + 4 - low_word(), index);
    }
  }

  bool coprocessor_1() {
    const DwarfRegister fs = floating + rd_;
    const DwarfRegister fd = floating + field(6, 5);
    switch (rs_) {
    case 0x00:
    case 0x01:
      move(rt_, fs, rs_ == 0 ? 4 : 8);
      return true; // mfc1, dmfc1
    case 0x02:
    case 0x03:
      opaque(rt_);
      return true; // cfc1, mfhc1
    case 0x04:
    case 0x05:
      move(fs, rt_, rs_ == 4 ? 4 : 8);
      return true; // mtc1, dmtc1
    case 0x06:
      return true; // ctc1
    case 0x07:     // mthc1
      if (is_64_bit()) {
        opaque(fs);
      }
      return true;
    case 0x08:
      delayed_branch(true, (rt_ & 2U) != 0);
      return true; // bc1f, bc1t
    case 0x10:
    case 0x11:
    case 0x14:
    case 0x15:
    case 0x16:                                // The formats s, d, w, l and ps
      if (function_ == 0x06 && rs_ == 0x11) { // mov.d
        move(fd, fs, abi().address_size);
      } else if (function_ < 0x30) { // The rest are comparisons.
        opaque(fd);
      }
      return true;
    case 0x0b:
    case 0x0f:
    case 0x18:
    case 0x19:
    case 0x1a:
    case 0x1b:
    case 0x1c:
    case 0x1d:
    case 0x1e:
    case 0x1f: // Branches on a vector
      delayed_branch(true, false);
      return true;
    default:
      return false;
    }
  }

  bool coprocessor_1_extended() {
    switch (function_) {
    case 0x00:
      load(floating + field(6, 5), 4, rs_, 0, rt_);
      break; // lwxc1
    case 0x01:
      load_double(field(6, 5), 0, rt_);
      break; // ldxc1
    case 0x08:
      store(floating + rd_, 4, rs_, 0, rt_);
      break; // swxc1
    case 0x09:
      store_double(rd_, 0, rt_);
      break; // sdxc1
    case 0x0d:
      store_somewhere();
      break; // suxc1
    case 0x0f:
      break; // prefx
    default:
      opaque(floating + field(6, 5));
    }
    return true;
  }

  std::uint32_t word_;
  std::uint32_t opcode_;
  std::uint32_t rs_;
  std::uint32_t rt_;
  std::uint32_t rd_;
  std::uint32_t function_;
  std::int64_t immediate_;
};

/// Multiplications and divisions into hi and lo, moves to them, and conditional traps.
bool only_reads_its_operands(unsigned id) {
  switch (id) {
  case MIPS_INS_MULT:
  case MIPS_INS_MULTU:
  case MIPS_INS_DMULT:
  case MIPS_INS_DMULTU:
  case MIPS_INS_DIV:
  case MIPS_INS_DIVU:
  case MIPS_INS_DDIV:
  case MIPS_INS_DDIVU:
  case MIPS_INS_MADD:
  case MIPS_INS_MADDU:
  case MIPS_INS_MSUB:
  case MIPS_INS_MSUBU:
  case MIPS_INS_MTHI:
  case MIPS_INS_MTLO:
  case MIPS_INS_TGE:
  case MIPS_INS_TGEU:
  case MIPS_INS_TLT:
  case MIPS_INS_TLTU:
  case MIPS_INS_TNE:
  case MIPS_INS_SYNC:
  case MIPS_INS_NOP:
  case MIPS_INS_SSNOP:
  case MIPS_INS_EHB:
  case MIPS_INS_PAUSE:
    return true;
  default:
    return false;
  }
}

/// Zero for anything but an integer register.
DwarfRegister integer_operand(const cs_mips& detail, std::size_t index) {
  if (index >= detail.op_count || detail.operands[index].type != MIPS_OP_REG) {
    return zero;
  }
  const auto number = static_cast<DwarfRegister>(detail.operands[index].reg - MIPS_REG_0);
  return number < 32 ? number : zero;
}

class MipsDecoder final : public Decoder {
public:
  explicit MipsDecoder(const Abi& abi)
      : abi_(abi),
        capstone_(CS_ARCH_MIPS, (abi.address_size == 8 ? CS_MODE_MIPS64 : CS_MODE_MIPS32) |
                                    (abi.byte_order == ByteOrder::big ? CS_MODE_BIG_ENDIAN
                                                                      : CS_MODE_LITTLE_ENDIAN)) {}

  std::optional<Instruction> decode(ByteView code, Address address) override {
    if (code.size() < 4) {
      return std::nullopt;
    }
    MipsWord word(abi_, address,
                  static_cast<std::uint32_t>(load_unsigned(code.first(4), abi_.byte_order)));
    if (!word.decode()) {
      ask_capstone(word, code.first(4));
    }
    return word.take();
  }

  std::optional<std::string> disassemble(ByteView code, Address address) override {
    return capstone_.text(code, address);
  }

private:
  void ask_capstone(MipsWord& word, ByteView code) {
    const cs_insn* instruction = capstone_.decode(code, word.address());
    if (instruction != nullptr && only_reads_its_operands(instruction->id)) {
      return;
    }
    if (instruction == nullptr || integer_operand(instruction->detail->mips, 0) == zero) {
      word.unknown();
      return;
    }
    const cs_mips& detail = instruction->detail->mips;
    word.compute(integer_operand(detail, 0), integer_operand(detail, 1),
                 integer_operand(detail, 2));
  }

  const Abi& abi_;
  Capstone capstone_;
};

} // namespace

std::unique_ptr<Decoder> make_decoder(const Abi& abi) { return std::make_unique<MipsDecoder>(abi); }

} // namespace jitrig::mips
