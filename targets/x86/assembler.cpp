// A frame, from the top: the return address, the frame pointer, the saved registers, the locals,
// and on i386 a word for the outgoing argument.

#include "targets/x86/family.hpp"

#include <algorithm>
#include <stdexcept>

namespace jitrig::x86 {
namespace {

using Row = FrameEvent::Kind;

enum Opcode : std::uint8_t {
  op_add = 0x01,
  op_sub = 0x29,
  op_push = 0x50,
  op_pop = 0x58,
  op_arithmetic_32 = 0x81,
  op_arithmetic_8 = 0x83,
  op_test = 0x85,
  op_store = 0x89,
  op_load = 0x8b,
  op_lea = 0x8d,
  op_constant = 0xb8,
  op_signed_constant = 0xc7,
  op_call = 0xe8,
  op_jump = 0xe9,
  op_indirect = 0xff,
};

/// For an instruction of `Size` bytes that ends in a displacement from its own end.
template <std::size_t Size>
void patch_relative(const Abi& /*abi*/, std::span<std::uint8_t> code, Address from, Address to) {
  store_unsigned(code.subspan(Size - 4, 4), to - from - Size, ByteOrder::little);
}

void patch_absolute(const Abi& /*abi*/, std::span<std::uint8_t> code, Address /*from*/,
                    Address to) {
  store_unsigned(code.subspan(1, 4), to, ByteOrder::little);
}

Bytes with_immediate(Bytes code, std::int64_t value, std::size_t size) {
  append_unsigned(code, static_cast<std::uint64_t>(value), size, ByteOrder::little);
  return code;
}

class X86Assembler final : public Assembler {
public:
  using Assembler::Assembler;

  const RegisterRoles& roles() const override {
    static const RegisterRoles roles_64{{rax, rcx, rdx}, {rbx, r12, r13, r14, r15}, {}};
    static const RegisterRoles roles_32{{eax, ecx, edx}, {ebx, esi, edi}, {}};
    return is_64() ? roles_64 : roles_32;
  }

  void prologue(const FrameRequest& request) override {
    if (request.sign_return_address) {
      throw std::invalid_argument("x86 cannot sign a return address");
    }
    frame_ = request;
    depth_ = word();
    if (request.frame_pointer) {
      save(fp());
      move(fp(), sp());
      frame_event(Row::def_cfa_register, fp());
      cfa_on_fp_ = true;
    }
    for (const DwarfRegister reg : request.saves) {
      save(reg);
    }
    pushed_depth_ = depth_;
    const std::int64_t outgoing = request.calls && !is_64() ? word() : 0;
    const auto bottom = static_cast<std::int64_t>(
        align_up(static_cast<std::uint64_t>(depth_ + request.locals + outgoing),
                 request.calls ? abi().stack_alignment : abi().address_size));
    locals_depth_ = bottom - outgoing;
    lower_stack(bottom - depth_);
  }

  void grow_frame(std::int32_t bytes) override { lower_stack(bytes); }

  void allocate(DwarfRegister bytes) override {
    if (!cfa_on_fp_) {
      throw std::invalid_argument("allocating on the stack needs a frame pointer");
    }
    emit(between_registers(op_sub, encoding(bytes), sp()));
  }

  MemoryOperand locals() const override { return below_cfa(locals_depth_); }

  void pass_argument() override { is_64() ? move(rdi, rax) : store_word(eax, {esp, 0}); }
  void receive_argument() override { is_64() ? move(rax, rdi) : load_word(eax, below_cfa(0)); }

  void nop() override { emit(Bytes{0x90}); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const auto as_signed = static_cast<std::int64_t>(value);
    if (abi().wrap(value) <= low_bits(32)) {
      emit(with_immediate(with_register(op_constant, to), as_signed, 4));
    } else if (fits_signed(as_signed, 32)) {
      emit(with_immediate(between_registers(op_signed_constant, 0, to), as_signed, 4));
    } else {
      emit(with_immediate(with_register(op_constant, to, true), as_signed, 8));
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    if (!is_64()) {
      refer_to(label, patch_absolute);
      load_constant(to, 0);
      return;
    }
    constexpr unsigned relative_to_rip = 5;
    refer_to(label, patch_relative<7>);
    emit(with_immediate(with_modrm(op_lea, 0, encoding(to), relative_to_rip, true), 0, 4));
  }

  void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    value == 0 ? move(to, from) : access(op_lea, to, {from, value});
  }
  void add(DwarfRegister to, DwarfRegister addend) override {
    emit(between_registers(op_add, encoding(addend), to));
  }
  void load_word(DwarfRegister to, MemoryOperand from) override { access(op_load, to, from); }
  void store_word(DwarfRegister from, MemoryOperand to) override { access(op_store, from, to); }
  void store_32_bits(DwarfRegister from, MemoryOperand to) override {
    access(op_store, from, to, false);
  }
  void load_floating(DwarfRegister /*to*/, MemoryOperand /*from*/) override {
    throw std::invalid_argument("x86 has no callee-saved floating-point register");
  }

  void branch(Label to) override {
    refer_to(to, patch_relative<5>);
    emit(with_immediate({op_jump}, 0, 4));
  }
  void branch_if_zero(DwarfRegister value, Label to) override { test_and_branch(value, 0x84, to); }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    test_and_branch(value, 0x85, to);
  }
  void call(Address callee) override { transfer(op_call, callee); }
  void jump(Address to) override { transfer(op_jump, to); }
  void call_register(DwarfRegister callee) override {
    emit(between_registers(op_indirect, 2, callee, false));
  }
  void jump_register(DwarfRegister to) override {
    emit(between_registers(op_indirect, 4, to, false));
  }
  void read_link(DwarfRegister /*to*/) override { refuse_link(); }
  void write_link(DwarfRegister /*from*/) override { refuse_link(); }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    const std::vector<DwarfRegister> arguments = system_call_arguments(abi());
    if (constants.size() >= arguments.size()) {
      throw std::invalid_argument("a system call takes at most four constants");
    }
    std::vector<DwarfRegister> borrowed(arguments.begin(),
                                        arguments.begin() + std::ssize(constants) + 1);
    std::erase_if(borrowed, [&](DwarfRegister reg) { return !abi().registers[reg].callee_saved; });
    borrow(borrowed);
    move(arguments[0], rax);
    for (std::size_t i = 0; i < constants.size(); ++i) {
      load_constant(arguments[i + 1], constants[i]);
    }
    load_constant(rax, number);
    emit(is_64() ? Bytes{0x0f, 0x05} : Bytes{0xcd, 0x80}); // syscall, or int 0x80
    give_back(borrowed);
  }

  void illegal_instruction() override { emit(Bytes{0x0f, 0x0b}); } // ud2

private:
  void leave(std::optional<Address> callee) override {
    const std::int64_t depth = depth_;
    if (cfa_on_fp_ && frame_.saves.empty()) {
      emit(Bytes{0xc9}); // leave
    } else {
      pop_saves();
      if (cfa_on_fp_) {
        emit(with_register(op_pop, fp()));
      }
    }
    if (cfa_on_fp_) {
      frame_event(Row::def_cfa, sp(), word());
      frame_event(Row::restore, fp());
    }
    if (callee) {
      is_64() ? move(rdi, rax) : store_word(eax, {esp, word()});
      jump(*callee);
    } else {
      emit(Bytes{0xc3}); // ret
    }
    depth_ = depth;
  }

  void pop_saves() {
    if (cfa_on_fp_) {
      access(op_lea, sp(), below_cfa(pushed_depth_));
    } else {
      lower_stack(pushed_depth_ - depth_);
    }
    for (auto reg = frame_.saves.rbegin(); reg != frame_.saves.rend(); ++reg) {
      emit(with_register(op_pop, *reg));
      note_stack_move(-word());
      frame_event(Row::restore, *reg);
    }
  }

  void save(DwarfRegister reg) {
    emit(with_register(op_push, reg));
    note_stack_move(word());
    frame_event(Row::offset, reg, -depth_);
  }

  /// Puts callee-saved registers aside, below the frame.
  void borrow(const std::vector<DwarfRegister>& registers) {
    lower_stack(std::ssize(registers) * word());
    std::int32_t at = 0;
    for (const DwarfRegister reg : registers) {
      store_word(reg, {sp(), at});
      if (!frame_saves(reg) && cfa_on_fp_) {
        // After an allocation, only the stack pointer knows where the slot is.
        constexpr std::uint8_t dw_op_breg0 = 0x70;
        frame_event(Row::expression, reg, 0,
                    {static_cast<std::uint8_t>(dw_op_breg0 + sp()), static_cast<std::uint8_t>(at)});
      } else if (!frame_saves(reg)) {
        frame_event(Row::offset, reg, at - depth_);
      }
      at += word();
    }
  }

  void give_back(const std::vector<DwarfRegister>& registers) {
    std::int32_t at = 0;
    for (const DwarfRegister reg : registers) {
      load_word(reg, {sp(), at});
      if (!frame_saves(reg)) {
        frame_event(Row::restore, reg);
      }
      at += word();
    }
    lower_stack(-at);
  }

  bool frame_saves(DwarfRegister reg) const { return std::ranges::count(frame_.saves, reg) != 0; }

  void lower_stack(std::int64_t bytes) {
    if (bytes == 0) {
      return;
    }
    const std::int64_t size = bytes < 0 ? -bytes : bytes;
    if (!fits_signed(size, 32) || !fits_signed(depth_ + bytes, 32)) {
      throw std::invalid_argument("an x86 frame must be smaller than 2 GiB");
    }
    const bool small = fits_signed(size, 8);
    const unsigned add_or_sub = bytes < 0 ? 0 : 5;
    emit(with_immediate(
        between_registers(small ? op_arithmetic_8 : op_arithmetic_32, add_or_sub, sp()), size,
        small ? 1 : 4));
    note_stack_move(bytes);
  }

  void note_stack_move(std::int64_t bytes) {
    depth_ += bytes;
    if (!cfa_on_fp_) {
      frame_event(Row::def_cfa_offset, 0, depth_);
    }
  }

  MemoryOperand below_cfa(std::int64_t distance) const {
    const std::int64_t base_depth = cfa_on_fp_ ? std::int64_t{2} * word() : depth_;
    return {cfa_on_fp_ ? fp() : sp(), static_cast<std::int32_t>(base_depth - distance)};
  }

  void move(DwarfRegister to, DwarfRegister from) {
    emit(between_registers(op_store, encoding(from), to));
  }

  void test_and_branch(DwarfRegister value, std::uint8_t condition, Label to) {
    emit(between_registers(op_test, encoding(value), value));
    refer_to(to, patch_relative<6>);
    emit(with_immediate({0x0f, condition}, 0, 4));
  }

  void transfer(Opcode opcode, Address to) {
    const auto distance = static_cast<std::int64_t>(to - here() - 5);
    if (is_64() && !fits_signed(distance, 32)) {
      throw std::invalid_argument("an x86 call or jump reaches only 2 GiB");
    }
    emit(with_immediate({opcode}, distance, 4));
  }

  void access(Opcode opcode, DwarfRegister reg, MemoryOperand memory, bool wide = true) {
    const unsigned base = encoding(memory.base);
    // Without a displacement, the encodings of rbp and r13 mean something else.
    const bool bare = memory.offset == 0 && base % 8 != 5;
    const bool small = fits_signed(memory.offset, 8);
    const unsigned displaced = small ? 1 : 2;
    Bytes code = with_modrm(opcode, bare ? 0 : displaced, encoding(reg), base, wide);
    if (base % 8 == 4) {
      code.push_back(0x24); // rsp and r12 need a SIB byte.
    }
    emit(bare ? code : with_immediate(code, memory.offset, small ? 1 : 4));
  }

  /// `field` is a register's encoding, or an extension of the opcode.
  Bytes between_registers(Opcode opcode, unsigned field, DwarfRegister operand,
                          bool wide = true) const {
    return with_modrm(opcode, 3, field, encoding(operand), wide);
  }

  Bytes with_modrm(Opcode opcode, unsigned mod, unsigned field, unsigned rm, bool wide) const {
    Bytes code = rex(wide, field, rm);
    code.push_back(opcode);
    code.push_back(static_cast<std::uint8_t>(mod << 6U | (field % 8) << 3U | rm % 8));
    return code;
  }

  Bytes with_register(Opcode opcode, DwarfRegister reg, bool wide = false) const {
    Bytes code = rex(wide, 0, encoding(reg));
    code.push_back(static_cast<std::uint8_t>(opcode + encoding(reg) % 8));
    return code;
  }

  Bytes rex(bool wide, unsigned field, unsigned rm) const {
    const unsigned bits = (wide && is_64() ? 8U : 0U) | (field / 8) << 2U | rm / 8;
    return bits == 0 ? Bytes{} : Bytes{static_cast<std::uint8_t>(0x40U | bits)};
  }

  unsigned encoding(DwarfRegister reg) const {
    if (abi().slot_of(reg) == no_slot) {
      throw std::invalid_argument(abi().register_name(reg) + " is not an integer register");
    }
    constexpr std::array<unsigned, 8> low_registers{0, 2, 1, 3, 6, 7, 5, 4};
    return is_64() && reg < low_registers.size() ? low_registers[reg] : reg;
  }

  [[noreturn]] static void refuse_link() {
    throw std::invalid_argument("x86 has no link register");
  }

  bool is_64() const { return abi().address_size == 8; }
  std::int32_t word() const { return abi().address_size; }
  DwarfRegister sp() const { return abi().stack_pointer; }
  DwarfRegister fp() const { return abi().frame_pointer; }

  FrameRequest frame_;
  bool cfa_on_fp_ = false;
  // Distances below the CFA.
  std::int64_t depth_ = word(); ///< Of the stack pointer, run-time allocations apart.
  std::int64_t pushed_depth_ = word();
  std::int64_t locals_depth_ = word();
};

} // namespace

std::vector<DwarfRegister> system_call_arguments(const Abi& abi) {
  if (abi.address_size == 8) {
    return {rdi, rsi, rdx, r10, r8};
  }
  return {ebx, ecx, edx, esi, edi};
}

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<X86Assembler>(abi, origin);
}

} // namespace jitrig::x86
