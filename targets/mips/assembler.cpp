#include "targets/load_store_assembler.hpp"
#include "targets/mips/family.hpp"
#include "targets/mips/registers.hpp"

namespace jitrig::mips {
namespace {

class MipsAssembler final : public LoadStoreAssembler {
public:
  MipsAssembler(const Abi& abi, Address origin) : LoadStoreAssembler(abi, origin, at, 16) {
    // Registers 12 and 13 are temporaries in both ABIs, and carry no arguments.
    roles_.scratch = {a0, 12, 13};
    roles_.integer_saves = {16, 17, 18, 19, 20, 21, 22, 23};
    for (const Register& reg : abi.registers) {
      if (reg.kind == RegisterClass::floating) {
        roles_.floating_saves.push_back(reg.dwarf);
      }
    }
  }

  const RegisterRoles& roles() const override { return roles_; }
  void pass_result() override { add_immediate(v0, a0, 0); }
  void receive_result() override { add_immediate(a0, v0, 0); }
  void nop() override { word(0); }

  void load_constant(DwarfRegister to, std::uint64_t value) override {
    const std::int64_t number = sign_extend(value, abi().address_size * 8U);
    if (fits_signed(number, 16)) {
      immediate(Opcode::addiu, to, zero, value);
      return;
    }
    if (fits_signed(number, 32)) {
      immediate(Opcode::lui, to, zero, value >> 16U);
    } else {
      load_constant(to, static_cast<std::uint64_t>(number >> 16));
      special(Function::dsll, to, zero, to, 16);
    }
    if (bit_field(value, 0, 16) != 0) {
      immediate(Opcode::ori, to, to, value);
    }
  }

  void load_label(DwarfRegister to, Label label) override {
    refer_to(label, [](const Abi& abi, std::span<std::uint8_t> code, Address, Address target) {
      set_instruction_bits(abi, code, bit_field(target, 16, 16));
      set_instruction_bits(abi, code.subspan(4), bit_field(target, 0, 16));
    });
    immediate(Opcode::lui, to, zero, 0);
    immediate(Opcode::ori, to, to, 0);
  }

  void branch(Label to) override { branch_on(Opcode::beq, zero, to); }
  void branch_if_zero(DwarfRegister value, Label to) override { branch_on(Opcode::beq, value, to); }
  void branch_unless_zero(DwarfRegister value, Label to) override {
    branch_on(Opcode::bne, value, to);
  }

  void call(Address callee) override {
    transfer(Opcode::jal, callee);
    nop();
  }
  void call_register(DwarfRegister callee) override {
    add_immediate(t9, callee, 0); // Position-independent callees compute gp from it.
    special(Function::jalr, ra, t9, zero);
    nop();
  }
  void jump(Address to) override {
    transfer(Opcode::j, to);
    nop();
  }
  void jump_register(DwarfRegister to) override {
    special(Function::jr, zero, to, zero);
    nop();
  }

  void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) override {
    load_system_call_constants(a0 + 1, constants);
    // o32 passes the fifth argument on the stack, above the room for the first four.
    const bool uses_stack = !is_64_bit() && constants.size() == 4;
    const std::int32_t stack_bytes = uses_stack ? 24 : 0;
    grow_frame(stack_bytes);
    if (uses_stack) {
      store_word(a0 + 4, {sp, 16});
    }
    load_constant(v0, number);
    special(Function::syscall, zero, zero, zero);
    grow_frame(-stack_bytes);
    receive_result();
  }

  /// Release 6 calls this `sigrie`, and it is reserved before that.
  void illegal_instruction() override { word(0x04170000); }

private:
  enum class Opcode : std::uint8_t {
    j = 0x02,
    jal = 0x03,
    beq = 0x04,
    bne = 0x05,
    addiu = 0x09,
    ori = 0x0d,
    lui = 0x0f,
    daddiu = 0x19,
  };
  enum class Function : std::uint8_t {
    jr = 0x08,
    jalr = 0x09,
    syscall = 0x0c,
    addu = 0x21,
    subu = 0x23,
    bitwise_or = 0x25,
    daddu = 0x2d,
    dsubu = 0x2f,
    dsll = 0x38,
  };

  void word(std::uint64_t instruction) { emit(instruction, 4, abi().byte_order); }

  void immediate(Opcode opcode, DwarfRegister rt, DwarfRegister rs, std::uint64_t value) {
    word(static_cast<std::uint32_t>(opcode) << 26U | integer_number(rs) << 21U |
         integer_number(rt) << 16U | bit_field(value, 0, 16));
  }

  void special(Function function, DwarfRegister rd, DwarfRegister rs, DwarfRegister rt,
               std::uint32_t shift = 0) {
    word(integer_number(rs) << 21U | integer_number(rt) << 16U | integer_number(rd) << 11U |
         shift << 6U | static_cast<std::uint32_t>(function));
  }

  void branch_on(Opcode opcode, DwarfRegister value, Label to) {
    refer_to(to, [](const Abi& abi, std::span<std::uint8_t> code, Address from, Address target) {
      set_instruction_bits(abi, code, bit_field(distance_within(from + 4, target, 18), 2, 16));
    });
    immediate(opcode, zero, value, 0);
    nop();
  }

  /// Leaves the delay slot to the caller. `j` and `jal` stay in the slot's 256 MiB region.
  void transfer(Opcode opcode, Address to) {
    if ((here() + 4) >> 28U == to >> 28U) {
      word(static_cast<std::uint32_t>(opcode) << 26U | bit_field(to, 2, 26));
      return;
    }
    load_constant(t9, to);
    if (opcode == Opcode::jal) {
      special(Function::jalr, ra, t9, zero);
    } else {
      special(Function::jr, zero, t9, zero);
    }
  }

  void add_immediate(DwarfRegister to, DwarfRegister from, std::int32_t value) override {
    if (value == 0) {
      special(Function::bitwise_or, to, from, zero);
    } else {
      immediate(is_64_bit() ? Opcode::daddiu : Opcode::addiu, to, from,
                static_cast<std::uint64_t>(value));
    }
  }
  void add_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    special(is_64_bit() ? Function::daddu : Function::addu, to, left, right);
  }
  void subtract_registers(DwarfRegister to, DwarfRegister left, DwarfRegister right) override {
    special(is_64_bit() ? Function::dsubu : Function::subu, to, left, right);
  }

  void access_near(Access kind, DwarfRegister reg, MemoryOperand memory) override {
    // lw, ld, sw, sd, ldc1 and sdc1, in the order of `Access`.
    static constexpr std::array<std::uint32_t, 6> opcodes{0x23, 0x37, 0x2b, 0x3f, 0x35, 0x3d};
    const std::uint32_t number = number_in(kind, reg);
    word(opcodes[static_cast<std::size_t>(kind)] << 26U | integer_number(memory.base) << 21U |
         number << 16U | static_cast<std::uint16_t>(memory.offset));
  }

  /// The frame is popped in the delay slot, so no instruction of this function sees it gone.
  void pop_and_leave(std::int32_t bytes, std::optional<Address> callee) override {
    if (callee) {
      transfer(Opcode::j, *callee);
    } else {
      special(Function::jr, zero, ra, zero);
    }
    if (bytes != 0) {
      add_immediate(sp, sp, bytes);
    } else {
      nop();
    }
  }

  RegisterRoles roles_;
};

} // namespace

std::unique_ptr<Assembler> make_assembler(const Abi& abi, Address origin) {
  return std::make_unique<MipsAssembler>(abi, origin);
}

} // namespace jitrig::mips
