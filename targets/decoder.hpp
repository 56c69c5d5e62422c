#pragma once

// What an instruction does, as far as frames are concerned. The oracle follows calls and saved
// values with it, and the assembly unwinder builds its profiles from it.

#include "targets/abi.hpp"

namespace jitrig {

enum class Flow : std::uint8_t {
  next,
  jump,        ///< To `target`, or through a register or memory when there is none.
  call,        ///< Leaves a return address in a register or on the stack.
  ret,         ///< The ABI's usual return, `pop {pc}` and the like included.
  system_call, ///< Its effects list the registers that the kernel changes.
  trap,        ///< Never falls through.
};

/// All of an instruction's effects read the state before it, and then happen at once. Registers
/// are slots. Every write to a register in `Abi::registers` is listed, a call's to the link
/// register or the stack too, and every store.
struct Effect {
  enum class Kind : std::uint8_t {
    /// `to` = `from` + `value`, at full width. With zero, a copy, across register classes too.
    /// Signing or authenticating a return address is a copy onto itself.
    add_constant,
    set_constant, ///< `to` = `value`
    add,          ///< `to` = `from` + `index`
    subtract,     ///< `to` = `from` - `index`
    set_bits,     ///< `to` = (`from` & `keep`) | `value`: ori, movk, movt, and aligning
    /// `to` = `size` bytes at `base` + `index` + `value`, where `index` may be `no_slot`. A return
    /// that loads the program counter lists that load with `no_slot` as `to`.
    load,
    /// `size` bytes at `base` + `index` + `value` = `from`, which is `no_slot` for any other data.
    /// `base` is `no_slot` when the address is not of this form.
    store,
    /// `to` = something else made from listed registers and constants. With a `size` of 4, it is
    /// the 32-bit sum of `from` and `value`, sign-extended.
    compute,
    opaque, ///< `to` = something from unlisted registers, or from memory in another way
  };

  Kind kind = Kind::compute;
  Slot to = no_slot;
  Slot from = no_slot;
  Slot base = no_slot;
  Slot index = no_slot;
  std::uint16_t size = 0;
  std::int64_t value = 0;
  std::uint64_t keep = 0;
};

enum class DelaySlot : std::uint8_t {
  none,
  always,
  if_taken, ///< Annulled when the branch falls through.
  never,    ///< Always annulled.
};

/// How a return address is signed. An unwinder knows only the first two ways.
enum class Signing : std::uint8_t {
  first_key, ///< With the stack pointer as the modifier, like the next.
  second_key,
  other_modifier,
};

struct Instruction {
  std::uint8_t size = 0;
  Flow flow = Flow::next;
  /// Whether the flow, and the effects with it, depend on a condition in the instruction itself.
  bool conditional = false;
  /// How many following instructions it makes conditional: Thumb's IT.
  std::uint8_t predicates = 0;
  DelaySlot delay_slot = DelaySlot::none;
  /// Whether it signs or authenticates the return address.
  bool toggles_signature = false;
  Signing signing = Signing::first_key;
  /// False when only the size and the flow are known, so that `effects` proves nothing.
  bool effects_known = true;
  std::optional<Address> target{}; ///< Of a direct jump or call, with the mode bit.
  std::vector<Effect> effects{};

  /// The distance to where a call returns, or a branch falls through.
  unsigned size_with_delay_slot(const Abi& abi) const {
    return size + (delay_slot != DelaySlot::none ? abi.instruction_alignment : 0U);
  }
};

/// `address` carries the mode bit, and `code` starts at the instruction. Not thread-safe.
class Decoder {
public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Nothing when not even the size can be told. The result never depends on earlier calls.
  virtual std::optional<Instruction> decode(ByteView code, Address address) = 0;
  /// The same, though it may save time by leaving out the effects.
  virtual std::optional<Instruction> outline(ByteView code, Address address) {
    return decode(code, address);
  }
  /// A quicker look, at an instruction that is known not to branch. False only if it surely does
  /// not load the stack pointer.
  virtual bool may_load_stack_pointer(ByteView /*code*/) const { return true; }
  /// False only if no return in this code pops its caller's arguments.
  virtual bool may_pop_arguments(ByteView /*code*/) const { return true; }
  /// Whether a whole function may have an instruction that writes one of `Abi::saved_vectors`.
  virtual bool may_use_vectors(ByteView /*code*/) const { return false; }
  /// The optional part of the instruction set that it belongs to; empty where that is not known.
  virtual std::string extension_of(ByteView /*code*/) { return {}; }
  /// Capstone's text, or nothing when the installed Capstone does not know the instruction.
  virtual std::optional<std::string> disassemble(ByteView code, Address address) = 0;
};

constexpr std::size_t max_instruction_size = 16;

} // namespace jitrig
