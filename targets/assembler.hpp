#pragma once

#include "targets/abi.hpp"

#include <array>

namespace jitrig {

struct FrameRequest {
  bool calls = false; ///< Save the return address, and leave room for callees.
  bool frame_pointer = false;
  /// From `RegisterRoles`' lists. The function may overwrite these after the prologue.
  std::vector<DwarfRegister> saves{};
  /// Bytes for `Assembler::locals()`, word-aligned. May be far more than one immediate holds.
  std::uint32_t locals = 0;
  bool sign_return_address = false; ///< Only where the ABI has `signature_bits`.
};

struct RegisterRoles {
  /// Caller-saved, and left alone by every operation that does not name them, calls and system
  /// calls apart. The first carries the one argument and the result.
  std::array<DwarfRegister, 3> scratch{};
  /// Callee-saved registers that a stub may save and overwrite; never the frame pointer. A MIPS
  /// o32 floating-point pair is listed once, by its even register.
  std::vector<DwarfRegister> integer_saves{};
  std::vector<DwarfRegister> floating_saves{};
};

struct MemoryOperand {
  DwarfRegister base = 0;
  std::int32_t offset = 0; ///< Within 1,000 bytes of the base, so that every target encodes it.
};

struct Label {
  std::size_t index = 0;
};

struct AssembledCode {
  Bytes bytes{};
  std::vector<FrameEvent> events{}; ///< Exact at every instruction, starting from the entry row.
  std::vector<std::uint64_t> instruction_offsets{};
};

/// The few operations that stubs and the guest need. Whatever moves the stack or a saved register
/// records its own frame events, so code and rows match by construction, and no rule is left
/// pointing at a popped slot. Delay slots are filled inside the operation. Code addresses carry
/// their mode bit, and lie within 8 MiB of each other and below 2 GiB. An operand that cannot be
/// encoded throws `std::invalid_argument`.
class Assembler {
public:
  Assembler(const Abi& abi, Address origin) : abi_(abi), origin_(origin) {}
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  virtual ~Assembler() = default;

  const Abi& abi() const { return abi_; }
  virtual const RegisterRoles& roles() const = 0;

  /// Builds the frame, and a link in the ABI's frame chain when `frame_pointer` is set. An empty
  /// request emits nothing. Every function calls this or `inherit_frame` once, first.
  virtual void prologue(const FrameRequest& request) = 0;
  /// Continues in a frame that another function built from `request` and grew by `grown` bytes.
  void inherit_frame(const FrameRequest& request, std::uint32_t grown);
  /// Takes the frame down, whatever was allocated at run time, and returns. Code that follows
  /// sees the frame as it was, so a function may have several exits.
  void leave_and_return();
  /// The same, but jumps to `callee`, which gets the first scratch register as its argument.
  void leave_and_jump(Address callee);
  /// Moves the stack pointer down (or up, when negative) by a multiple of the stack alignment,
  /// keeping the rows, `locals()` and any back chain right. Calls stay possible.
  virtual void grow_frame(std::int32_t bytes) = 0;
  /// Lowers the stack pointer by a multiple of its alignment. Needs a frame pointer.
  virtual void allocate(DwarfRegister bytes) = 0;
  /// The first 256 bytes of the locals are reachable from here.
  virtual MemoryOperand locals() const = 0;

  // These move the first scratch register to and from where C keeps a word-sized argument or
  // result.
  virtual void pass_argument() {}    ///< Just before a call.
  virtual void receive_argument() {} ///< Just after the prologue.
  virtual void pass_result() {}      ///< Just before `leave_and_return`.
  virtual void receive_result() {}   ///< Just after a call.

  /// Leaves on the stack whatever of this frame `resume_frame` needs.
  virtual void park_frame() {}
  /// Goes on in a parked frame of the same shape, whose stack pointer is in `from`.
  virtual void resume_frame(DwarfRegister from) { add_constant(abi_.stack_pointer, from, 0); }

  virtual void nop() = 0;
  virtual void load_constant(DwarfRegister to, std::uint64_t value) = 0;
  /// The label's address, with the mode bit.
  virtual void load_label(DwarfRegister to, Label label) = 0;
  /// `to` = `from` + `value`, which is within 1,000 of zero. Either may be the stack pointer, and
  /// no row changes: the caller answers for that.
  virtual void add_constant(DwarfRegister to, DwarfRegister from, std::int32_t value) = 0;
  virtual void add(DwarfRegister to, DwarfRegister addend) = 0;
  virtual void load_word(DwarfRegister to, MemoryOperand from) = 0;
  virtual void store_word(DwarfRegister from, MemoryOperand to) = 0;
  virtual void store_32_bits(DwarfRegister from, MemoryOperand to) = 0;
  /// Loads 8 bytes, from an 8-aligned address, into one of `floating_saves`.
  virtual void load_floating(DwarfRegister to, MemoryOperand from) = 0;

  virtual void branch(Label to) = 0;
  /// Reaches at least 2 KiB either way, as `branch_unless_zero` does.
  virtual void branch_if_zero(DwarfRegister value, Label to) = 0;
  virtual void branch_unless_zero(DwarfRegister value, Label to) = 0;
  virtual void call(Address callee) = 0;
  /// The register holds the code's address, never a descriptor's.
  virtual void call_register(DwarfRegister callee) = 0;
  virtual void jump(Address to) = 0;
  virtual void jump_register(DwarfRegister to) = 0;
  /// For private conventions, where there is a link register: copies it as it is, with no row.
  virtual void read_link(DwarfRegister to) = 0;
  virtual void write_link(DwarfRegister from) = 0;
  /// The first argument and the result are in the first scratch register; up to four constants
  /// follow. Callee-saved registers survive, with exact rows.
  virtual void system_call(std::uint32_t number, std::span<const std::uint64_t> constants) = 0;
  /// An instruction that raises SIGILL.
  virtual void illegal_instruction() = 0;

  /// Appends one instruction, already encoded.
  void emit(ByteView instruction);
  Label new_label();
  void bind(Label label);
  std::uint64_t offset() const { return code_.bytes.size(); }
  Address here() const { return origin_ + offset(); }
  const std::vector<FrameEvent>& events() const { return code_.events; }
  /// Records a change that takes effect at the next instruction.
  void frame_event(FrameEvent::Kind kind, DwarfRegister reg = 0, std::int64_t value = 0,
                   Bytes expression = {});
  /// Resolves the labels.
  AssembledCode finish();

protected:
  /// The epilogue, then a return or a jump to `callee`. It must leave this object's idea of the
  /// frame unchanged; the caller remembers and restores the rows around it.
  virtual void leave(std::optional<Address> callee) = 0;

  void emit(std::uint64_t instruction, std::size_t size, ByteOrder order);

  /// Rewrites `code`, which starts at the instruction at `from`, to refer to `to` (no mode bit).
  using Patch = void (*)(const Abi& abi, std::span<std::uint8_t> code, Address from, Address to);
  /// Has `finish` patch the instruction that comes next.
  void refer_to(Label label, Patch patch);

private:
  struct Reference {
    std::uint64_t at = 0;
    Label label{};
    Patch patch = nullptr;
  };

  void leave_keeping_rows(std::optional<Address> callee);

  const Abi& abi_;
  Address origin_;
  AssembledCode code_;
  std::vector<std::optional<std::uint64_t>> labels_;
  std::vector<Reference> references_;
};

} // namespace jitrig
