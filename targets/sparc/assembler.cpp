#include "targets/sparc/family.hpp"

#include <stdexcept>

namespace jitrig::sparc {

namespace {

using Event = FrameEvent::Kind;

// The scratch registers are globals, so that they outlive `save` and `restore`.
constexpr DwarfRegister value_register = g1;
constexpr DwarfRegister temporary = 3;

constexpr std::uint8_t dw_op_const2u = 0x0a;
constexpr std::uint8_t dw_op_minus = 0x1c;

constexpr std::uint32_t arithmetic(unsigned op3) { return 2U << 30U | op3 << 19U; }
constexpr std::uint32_t memory(unsigned op3) { return 3U << 30U | op3 << 19U; }

constexpr std::uint32_t add_op = arithmetic(0x00);
constexpr std::uint32_t or_op = arithmetic(0x02);
constexpr std::uint32_t xor_op = arithmetic(0x03);
constexpr std::uint32_t sub_op = arithmetic(0x04);
constexpr std::uint32_t jmpl_op = arithmetic(0x38);
constexpr std::uint32_t save_op = arithmetic(0x3c);
constexpr std::uint32_t restore_op = arithmetic(0x3d);
constexpr std::uint32_t branch_always = 0x10800000;

constexpr std::uint32_t with_register(std::uint32_t op, unsigned rd, unsigned rs1, unsigned rs2) {
  return op | rd << 25U | rs1 << 14U | rs2;
}

constexpr std::uint32_t with_immediate(std::uint32_t op, unsigned rd, unsigned rs1,
                                       std::int64_t value) {
  return with_register(op, rd, rs1, 0x2000U | (static_cast<std::uint32_t>(value) & 0x1fffU));
}

constexpr std::uint32_t sethi(unsigned rd, std::uint64_t value) {
  return rd << 25U | 4U << 22U | static_cast<std::uint32_t>(bit_field(value, 10, 22));
}

std::uint32_t words_between(Address from, Address to, unsigned bits) {
  const auto distance = static_cast<std::int64_t>(to - from);
  if (distance % 4 != 0 || !fits_signed(distance / 4, bits)) {
    throw std::invalid_argument("a SPARC branch cannot reach its target");
  }
  return static_cast<std::uint32_t>(bit_field(to - from, 2, bits));
}

void merge_field(std::span<std::uint8_t> code, std::uint64_t field) {
  const auto word = code.first(4);
  store_unsigned(word, load_unsigned(word, ByteOrder::big) | field, ByteOrder::big);
}

void patch_branch(const Abi& /*abi*/, std::span<std::uint8_t> code, Address from, Address to) {
  merge_field(code, words_between(from, to, 22));
}

void patch_register_branch(const Abi& /*abi*/, std::span<std::uint8_t> code, Address from,
                           Address to) {
  const std::uint32_t words = words_between(from, to, 16);
  merge_field(code, bit_field(words, 14, 2) << 20U | bit_field(words, 0, 14));
}

void patch_address(const Abi& /*abi*/, std::span<std::uint8_t> code, Address /*from*/, Address to) {
  merge_field(code, bit_field(to, 10, 22));
  merge_field(code.subspan(4), bit_field(to, 0, 10));
}

/// Any frame is a register window, whose CFA is always at the frame pointer. From the top: locals,
/// the callees' arguments, the window's spill area.
class SparcAssembler final : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles{
        .scratch = {value_register, 4, 5},
        .integer_saves = {16, 17, 18, 19, 20, 21, 22, 23, 25, 26, 27, 28, 29}};
    return roles;
  }

  void prologue(const FrameRequest& request) override {
    has_window_ =
        request.calls || request.frame_pointer || !request.saves.empty() || request.locals != 0;
    // Without a rule GDB takes the CFA, bias and all, for the caller's stack pointer.
    frame_event(Event::val_expression, sp, 0, {dw_op_const2u, bias >> 8, bias & 0xff, dw_op_minus});
    if (!has_window_) {
      return;
    }
    locals_size_ = static_cast<std::int64_t>(align_up(request.locals, abi().stack_alignment));
    operate(save_op, sp, sp, -(locals_size_ + abi().linkage_size));
    frame_event(Event::restore, sp);
    frame_event(Event::window_save);
    frame_event(Event::in_register, o7, i7);
    frame_event(Event::def_cfa_register, fp);
    // A kernel flushes the windows when a debugger stops a thread, but QEMU's stub does not.
    put(flushw);
  }

  void grow_frame(std::int32_t bytes) override {
    operate(add_op, sp, sp, -std::int64_t{bytes});
    grown_ += bytes;
    if (!has_window_) {
      frame_event(Event::def_cfa_offset, 0, bias + grown_);
    }
  }

  void allocate(DwarfRegister bytes) override {
    if (!has_window_) {
      throw std::invalid_argument("run-time allocation needs a frame pointer");
    }
    put(with_register(sub_op, sp, sp, bytes));
  }

  MemoryOperand locals() const override {
    return {fp, static_cast<std::int32_t>(bias - locals_size_)};
  }

  void pass_argument() override { move(o0, value_register); }
  void receive_argument() override { move(value_register, has_window_ ? i0 : o0); }
  void pass_result() override { move(has_window_ ? i0 : o0, value_register); }
  void receive_result() override { move(value_register, o0); }

  // The prologue has flushed every other window.
  void park_frame() override {
    store_word(fp, {sp, bias + 112});
    store_word(i7, {sp, bias + 120});
  }

  void resume_frame(DwarfRegister from) override {
    load_word(fp, {from, bias + 112});
    frame_event(Event::undefined, o7);
    load_word(i7, {from, bias + 120});
    move(sp, from);
    frame_event(Event::in_register, o7, i7);
  }

  void nop() override { put(sethi(g0, 0)); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const auto number = static_cast<std::int64_t>(value);
    if (fits_signed(number, 13)) {
      put(with_immediate(or_op, to, g0, number));
    } else if (value <= low_bits(32)) {
      put(sethi(to, value));
      put(with_immediate(or_op, to, to, number & 0x3ff));
    } else if (fits_signed(number, 33)) {
      put(sethi(to, ~value));
      put(with_immediate(xor_op, to, to, (number & 0x3ff) - 0x400));
    } else {
      load_constant(to, value >> 32U);
      put(with_immediate(arithmetic(0x25), to, to, 0x1000 | 32)); // sllx
      load_constant(temporary, value & low_bits(32));
      put(with_register(or_op, to, to, temporary));
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, patch_address);
    put(sethi(to, 0));
    put(with_immediate(or_op, to, to, 0));
  }

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    operate(add_op, to, from, value);
  }
  void add(DwarfRegister to, DwarfRegister addend) override {
    put(with_register(add_op, to, to, addend));
  }
  void load_word(DwarfRegister to, MemoryOperand from) override {
    operate(memory(0x0b), to, from.base, from.offset); // ldx
  }
  void store_word(DwarfRegister from, MemoryOperand to) override {
    operate(memory(0x0e), from, to.base, to.offset); // stx
  }
  void store_32_bits(DwarfRegister from, MemoryOperand to) override {
    operate(memory(0x04), from, to.base, to.offset); // stw
  }
  void load_floating(DwarfRegister /*to*/, MemoryOperand /*from*/) override {
    throw std::invalid_argument("SPARC has no callee-saved floating-point register");
  }

  void branch(Label to) override {
    refer_to(to, patch_branch);
    transfer(branch_always);
  }
  void branch_if_zero(DwarfRegister value, Label to) override {
    refer_to(to, patch_register_branch);
    transfer(0x02c80000 | value << 14U); // brz
  }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    refer_to(to, patch_register_branch);
    transfer(0x0ac80000 | value << 14U); // brnz
  }
  void call(Address callee) override { transfer(1U << 30U | words_between(here(), callee, 30)); }
  void call_register(DwarfRegister callee) override {
    transfer(with_register(jmpl_op, o7, callee, g0));
  }
  void jump(Address to) override { transfer(branch_always | words_between(here(), to, 22)); }
  void jump_register(DwarfRegister to) override { transfer(with_register(jmpl_op, g0, to, g0)); }
  void read_link(DwarfRegister to) override { move(to, o7); }
  void write_link(DwarfRegister from) override { move(o7, from); }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    pass_argument();
    DwarfRegister argument = o0;
    for (const std::uint64_t constant : constants) {
      load_constant(++argument, constant);
    }
    load_constant(g1, number);
    put(0x91d0206d); // ta 0x6d
    receive_result();
  }

  void illegal_instruction() override { put(0); }

private:
  void put(std::uint32_t instruction) { emit(instruction, 4, ByteOrder::big); }
  void move(DwarfRegister to, DwarfRegister from) { put(with_register(or_op, to, g0, from)); }

  void transfer(std::uint32_t instruction) {
    put(instruction);
    nop();
  }

  void operate(std::uint32_t op, DwarfRegister rd, DwarfRegister rs1, std::int64_t value) {
    if (fits_signed(value, 13)) {
      put(with_immediate(op, rd, rs1, value));
    } else {
      load_constant(temporary, static_cast<std::uint64_t>(value));
      put(with_register(op, rd, rs1, temporary));
    }
  }

  // The window closes in the delay slot, so no instruction of this function sees it closed.
  void leave(std::optional<Address> callee) override {
    if (!has_window_ && grown_ != 0) {
      operate(add_op, sp, sp, grown_);
      frame_event(Event::def_cfa_offset, 0, bias);
    }
    if (callee) {
      put(branch_always | words_between(here(), *callee, 22));
      put(with_register(has_window_ ? restore_op : or_op, o0, g0, value_register));
    } else if (has_window_) {
      put(with_immediate(jmpl_op, g0, i7, 8));
      put(restore_op);
    } else {
      transfer(with_immediate(jmpl_op, g0, o7, 8));
    }
  }

  std::int64_t locals_size_ = 0;
  std::int64_t grown_ = 0;
  bool has_window_ = false;
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<SparcAssembler>(abi, origin);
}

} // namespace jitrig::sparc
