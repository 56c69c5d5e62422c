#include "targets/ppc/family.hpp"

#include <stdexcept>

namespace jitrig::ppc {

namespace {

using Event = FrameEvent::Kind;

constexpr DwarfRegister address_temporary = 11;

constexpr std::uint32_t addi = 14U << 26U;
constexpr std::uint32_t addis = 15U << 26U;
constexpr std::uint32_t ori = 24U << 26U;
constexpr std::uint32_t oris = 25U << 26U;
constexpr std::uint32_t lwz = 32U << 26U;
constexpr std::uint32_t stw = 36U << 26U;
constexpr std::uint32_t stwu = 37U << 26U;
constexpr std::uint32_t lfd = 50U << 26U;
constexpr std::uint32_t stfd = 54U << 26U;
constexpr std::uint32_t ld = 58U << 26U;
constexpr std::uint32_t store_doubleword = 62U << 26U;
constexpr std::uint32_t stdu = store_doubleword | 1U;
constexpr std::uint32_t branch_always = 18U << 26U;
constexpr std::uint32_t and_link = 1;
constexpr std::uint32_t bctr = 0x4e800420;

constexpr std::uint32_t d_form(std::uint32_t opcode, unsigned rt, unsigned ra, std::int64_t value) {
  return opcode | rt << 21U | ra << 16U | (static_cast<std::uint32_t>(value) & 0xffffU);
}

constexpr std::uint32_t x_form(unsigned extended, unsigned rt, unsigned ra, unsigned rb) {
  return 31U << 26U | rt << 21U | ra << 16U | rb << 11U | extended << 1U;
}

std::uint32_t branch_field(Address from, Address to, unsigned bits) {
  if (!fits_signed(static_cast<std::int64_t>(to - from), bits) || to % 4 != 0) {
    throw std::invalid_argument("a PowerPC branch cannot reach its target");
  }
  return static_cast<std::uint32_t>((to - from) & low_bits(bits));
}

void merge_field(const Abi& abi, std::span<std::uint8_t> code, std::uint64_t field) {
  const auto word = code.first(4);
  store_unsigned(word, load_unsigned(word, abi.byte_order) | field, abi.byte_order);
}

template <unsigned Bits>
void patch_branch(const Abi& abi, std::span<std::uint8_t> code, Address from, Address to) {
  merge_field(abi, code, branch_field(from, to, Bits));
}

void patch_address(const Abi& abi, std::span<std::uint8_t> code, Address /*from*/, Address to) {
  merge_field(abi, code, bit_field(to, 16, 16));
  merge_field(abi, code.subspan(4), bit_field(to, 0, 16));
}

/// A frame, from the top: floating-point saves, general saves, locals, the linkage area.
class PowerAssembler final : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles = [] {
      RegisterRoles made{.scratch = {r3, 9, 10}};
      for (unsigned n = 31; n >= first_saved; --n) {
        if (n != fp) {
          made.integer_saves.push_back(n);
        }
        made.floating_saves.push_back(f0 + n);
      }
      return made;
    }();
    return roles;
  }

  void prologue(const FrameRequest& request) override {
    lay_out(request);
    if (size_ == 0) {
      return;
    }
    // With a red zone, compilers save first and move the stack pointer last.
    if (wide()) {
      save_registers(0);
    }
    push_linked(sp, -size_);
    frame_event(Event::def_cfa_offset, 0, size_);
    if (!wide()) {
      save_registers(size_);
    }
    if (has_frame_pointer_) {
      move(fp, sp);
      frame_event(Event::def_cfa_register, fp);
    }
  }

  void grow_frame(std::int32_t bytes) override {
    const std::int64_t depth = size_ + grown_;
    if (depth + bytes == 0) {
      add_wide(sp, sp, -bytes);
    } else if (depth == 0) {
      push_linked(sp, -bytes);
    } else {
      load_word(r0, {sp, 0});
      push_linked(r0, -bytes);
    }
    grown_ += bytes;
    if (!has_frame_pointer_) {
      frame_event(Event::def_cfa_offset, 0, size_ + grown_);
    }
  }

  void allocate(DwarfRegister bytes) override {
    if (!has_frame_pointer_) {
      throw std::invalid_argument("run-time allocation needs a frame pointer");
    }
    load_word(r0, {sp, 0});
    put(x_form(104, r12, bytes, 0)); // neg
    push_linked_by_r12(r0);
  }

  MemoryOperand locals() const override {
    const std::int64_t offset = abi().linkage_size + (has_frame_pointer_ ? 0 : grown_);
    return {has_frame_pointer_ ? fp : sp, static_cast<std::int32_t>(offset)};
  }

  void nop() override { put(ori); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const std::int64_t number = sign_extend(value, wide() ? 64 : 32);
    if (fits_signed(number, 16)) {
      put(d_form(addi, to, 0, number));
      return;
    }
    if (fits_signed(number, 32)) {
      put(d_form(addis, to, 0, number >> 16));
    } else {
      load_constant(to, static_cast<std::uint64_t>(number >> 32));
      put(0x780007c6 | to << 21U | to << 16U); // sldi to, to, 32
      put(d_form(oris, to, to, number >> 16));
    }
    put(d_form(ori, to, to, number));
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, patch_address);
    put(d_form(addis, to, 0, 0));
    put(d_form(ori, to, to, 0));
  }

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    add_wide(to, from, value);
  }
  void add(DwarfRegister to, DwarfRegister addend) override { put(x_form(266, to, to, addend)); }
  void load_word(DwarfRegister to, MemoryOperand from) override {
    access(wide() ? ld : lwz, to, from.base, from.offset);
  }
  void store_word(DwarfRegister from, MemoryOperand to) override {
    access(word_store(), from, to.base, to.offset);
  }
  void store_32_bits(DwarfRegister from, MemoryOperand to) override {
    access(stw, from, to.base, to.offset);
  }
  void load_floating(DwarfRegister to, MemoryOperand from) override {
    access(lfd, to - f0, from.base, from.offset);
  }

  void branch(Label to) override {
    refer_to(to, patch_branch<26>);
    put(branch_always);
  }
  void branch_if_zero(DwarfRegister value, Label to) override {
    compare_and_branch(value, 0x41820000, to); // beq
  }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    compare_and_branch(value, 0x40820000, to); // bne
  }
  void call(Address callee) override { enter(callee, and_link); }
  void call_register(DwarfRegister callee) override { enter_register(callee, and_link); }
  void jump(Address to) override { enter(to, 0); }
  void jump_register(DwarfRegister to) override { enter_register(to, 0); }
  void read_link(DwarfRegister to) override { put(x_form(339, to, 8, 0)); }
  void write_link(DwarfRegister from) override { put(x_form(467, from, 8, 0)); }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    DwarfRegister argument = r3;
    for (const std::uint64_t constant : constants) {
      load_constant(++argument, constant);
    }
    load_constant(r0, number);
    put(0x44000002); // sc
  }

  void illegal_instruction() override { put(0); }

private:
  struct Save {
    DwarfRegister reg = 0;
    std::int64_t from_cfa = 0;
  };

  bool wide() const { return abi().address_size == 8; }
  std::uint32_t word_store() const { return wide() ? store_doubleword : stw; }
  void put(std::uint32_t instruction) { emit(instruction, 4, abi().byte_order); }
  void move(DwarfRegister to, DwarfRegister from) { put(x_form(444, from, to, from)); }

  void lay_out(const FrameRequest& request) {
    has_frame_pointer_ = request.frame_pointer;
    if (request.calls || has_frame_pointer_) {
      saves_.push_back({lr, abi().frame_chain->return_address_offset});
    }
    std::int64_t top = 0;
    for (const DwarfRegister reg : request.saves) {
      if (reg >= f0) {
        saves_.push_back({reg, top -= 8});
      }
    }
    if (has_frame_pointer_) {
      saves_.push_back({fp, top -= abi().address_size});
    }
    for (const DwarfRegister reg : request.saves) {
      if (reg < f0) {
        saves_.push_back({reg, top -= abi().address_size});
      }
    }
    if (!saves_.empty() || request.locals != 0) {
      const auto saved = static_cast<std::uint64_t>(-top);
      size_ = static_cast<std::int64_t>(
          align_up(saved + request.locals + abi().linkage_size, abi().stack_alignment));
    }
  }

  void save_registers(std::int64_t cfa_offset) {
    for (const auto& [reg, from_cfa] : saves_) {
      if (reg == lr) {
        read_link(r0);
        access(word_store(), r0, sp, cfa_offset + from_cfa);
      } else {
        access(reg >= f0 ? stfd : word_store(), reg % 32, sp, cfa_offset + from_cfa);
      }
      frame_event(Event::offset, reg, from_cfa);
    }
  }

  void restore_registers(DwarfRegister base, std::int64_t cfa_offset) {
    const std::uint32_t word_load = wide() ? ld : lwz;
    for (const auto& [reg, from_cfa] : saves_) {
      if (reg == lr) {
        access(word_load, r0, base, cfa_offset + from_cfa);
        write_link(r0);
      } else {
        access(reg >= f0 ? lfd : word_load, reg % 32, base, cfa_offset + from_cfa);
      }
      frame_event(Event::restore, reg);
    }
  }

  void leave(std::optional<Address> callee) override {
    const std::int64_t depth = size_ + grown_;
    if (has_frame_pointer_) {
      // r31 is about to be reloaded, so another register must hold the CFA.
      add_wide(r12, fp, size_);
      frame_event(Event::def_cfa, r12, 0);
      restore_registers(r12, 0);
      move(sp, r12);
      frame_event(Event::def_cfa_register, sp);
    } else if (depth != 0) {
      restore_registers(sp, depth);
      add_wide(sp, sp, depth);
      frame_event(Event::def_cfa_offset, 0, 0);
    }
    if (callee) {
      jump(*callee);
    } else {
      put(0x4e800020); // blr
    }
  }

  /// Moves the stack pointer and stores the back chain, in one instruction.
  void push_linked(DwarfRegister chain, std::int64_t distance) {
    if (fits_signed(distance, 16)) {
      put(d_form(wide() ? stdu : stwu, chain, sp, distance));
    } else {
      load_constant(r12, static_cast<std::uint64_t>(distance));
      push_linked_by_r12(chain);
    }
  }

  void push_linked_by_r12(DwarfRegister chain) {
    put(x_form(wide() ? 181 : 183, chain, sp, r12)); // stdux, stwux
  }

  /// The register from which the low 16 bits of `offset` reach `base` + `offset`.
  DwarfRegister reach(DwarfRegister base, std::int64_t offset) {
    if (base == r0 || !fits_signed(offset + 0x8000, 32)) {
      throw std::invalid_argument("PowerPC cannot encode this address");
    }
    if (fits_signed(offset, 16)) {
      return base;
    }
    put(d_form(addis, address_temporary, base, (offset + 0x8000) >> 16));
    return address_temporary;
  }

  void add_wide(DwarfRegister to, DwarfRegister from, std::int64_t value) {
    put(d_form(addi, to, reach(from, value), value));
  }

  void access(std::uint32_t opcode, unsigned reg, DwarfRegister base, std::int64_t offset) {
    if ((opcode == ld || opcode == store_doubleword) && offset % 4 != 0) {
      add_wide(address_temporary, base, offset);
      put(d_form(opcode, reg, address_temporary, 0));
    } else {
      put(d_form(opcode, reg, reach(base, offset), offset));
    }
  }

  void compare_and_branch(DwarfRegister value, std::uint32_t branch_opcode, Label to) {
    put(d_form(11U << 26U, wide() ? 1 : 0, value, 0)); // cmpdi, cmpwi
    refer_to(to, patch_branch<16>);
    put(branch_opcode);
  }

  // A global entry point finds its TOC from r12, and any callee may be compiled code that has one.
  void enter(Address to, std::uint32_t link) {
    if (wide()) {
      load_constant(r12, to);
    }
    put(branch_always | branch_field(here(), to, 26) | link);
  }

  void enter_register(DwarfRegister to, std::uint32_t link) {
    if (wide()) {
      move(r12, to);
    }
    put(x_form(467, to, 9, 0)); // mtctr
    put(bctr | link);
  }

  std::vector<Save> saves_;
  std::int64_t size_ = 0;
  std::int64_t grown_ = 0;
  bool has_frame_pointer_ = false;
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<PowerAssembler>(abi, origin);
}

} // namespace jitrig::ppc
