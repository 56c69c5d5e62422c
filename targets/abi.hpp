#pragma once

// What a target's ABI documents say. The emitter library links this, so it may use nothing but the
// C++ runtime, and must build for 32-bit and big-endian hosts.

#include "targets/bytes.hpp"

#include <jitrig/frame_event.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace jitrig {

/// A register's index in `Abi::registers`: dense, unlike DWARF numbers.
using Slot = std::uint8_t;
constexpr Slot max_slots = 64;
constexpr Slot no_slot = 0xff;

/// A set of slots, one bit each.
using SlotMask = std::uint64_t;
constexpr SlotMask slot_bit(Slot slot) { return slot < max_slots ? SlotMask{1} << slot : 0; }

enum class RegisterClass : std::uint8_t { integer, floating, special };

/// A register whose value engines read and unwinders recover.
struct Register {
  std::string name{}; ///< As readelf prints it, or as assemblers do where readelf has only numbers.
  DwarfRegister dwarf = 0;
  std::uint8_t size = 0; ///< The bytes that a save of it occupies; at most 8.
  RegisterClass kind = RegisterClass::integer;
  bool callee_saved = false; ///< False for the stack pointer and the link register.
  std::uint64_t preserved_bits = ~std::uint64_t{0}; ///< Fewer for PowerPC's condition register.
  std::vector<std::string> aliases{};               ///< Other spellings that users may type.
  /// What messages call it, where only a part with a name of its own is preserved: d8 of v8.
  std::string part_name{};
};

/// A further DWARF number. With `whole`, it stands for a part of that register (ARM's s16 in d8, a
/// PowerPC condition field): a rule for it reads `size` bytes, shifts them left and replaces
/// `bits`. Without, it is only named, and its value is never read.
struct OtherRegister {
  std::string name{};
  DwarfRegister dwarf = 0;
  bool callee_saved = false;
  std::optional<DwarfRegister> whole{};
  std::uint8_t size = 0;
  std::uint8_t shift = 0;
  std::uint64_t bits = ~std::uint64_t{0};
};

/// The linked list of frames that perf and eBPF profilers follow from the register `head`.
struct FrameChain {
  DwarfRegister head = 0;
  std::int32_t next_offset = 0;           ///< The caller's `head` is saved at `head` + this.
  std::int32_t return_address_offset = 0; ///< The return address is at `head` + this...
  bool return_address_in_next = false;    ///< ...or at the caller's `head` + this (back chains).
};

/// A register that .debug_frame and .eh_frame number differently.
struct SplitColumn {
  DwarfRegister in_debug_frame = 0; ///< It means nothing in .eh_frame.
  /// libgcc restores a part of the register from each of these, and reads no other.
  std::vector<DwarfRegister> in_eh_frame{};
};

/// A callee-saved register that is wider than `Register` can be.
struct SavedVector {
  DwarfRegister dwarf = 0;
  DwarfRegister in_debug_frame = 0;
};

struct Abi {
  std::string name{};
  std::vector<std::string> aliases{}; ///< Lower case; includes the first field of GNU triples.

  std::uint8_t address_size = 8;
  ByteOrder byte_order = ByteOrder::little;
  std::uint16_t elf_machine = 0;
  std::uint32_t elf_flags = 0;
  /// Where a 64-bit field starts within a structure: 4 on i386, which moves an entry's size.
  std::uint8_t uint64_alignment = 8;

  std::uint8_t instruction_alignment = 4;
  /// The address bit that selects an instruction set (1 on both arm and thumb), and its value in
  /// this target's function symbols and return addresses.
  std::uint8_t mode_mask = 0;
  std::uint8_t mode_bits = 0;
  /// Whether ELF entry points and function symbols name a descriptor rather than code.
  bool has_function_descriptors = false;
  bool has_delay_slots = false;
  /// Whether `DW_CFA_GNU_window_save` means a register window.
  bool has_register_windows = false;
  /// The bits that a signature may occupy in a return address. Where there are any, the opcode of
  /// `DW_CFA_GNU_window_save` toggles the signed state.
  std::uint64_t signature_bits = 0;
  /// Bits of a return address that are no part of the address, signed or not.
  std::uint64_t ignored_return_bits = 0;

  /// At most `max_slots`: every integer register, every callee-saved one, the link register, and
  /// those that rules commonly name (AArch64's vg, s390x's f0-f7). Never the program counter.
  std::vector<Register> registers{};
  std::vector<OtherRegister> other_registers{};
  DwarfRegister stack_pointer = 0;
  DwarfRegister result_register = 0; ///< Where a function returns a pointer.
  /// Where the first four arguments go, if they are words. Empty where they are on the stack.
  std::vector<DwarfRegister> argument_registers{};
  DwarfRegister frame_pointer = 0;
  DwarfRegister return_column = 0;
  /// Where a call leaves the return address. Without one, the call pushes it.
  std::optional<DwarfRegister> link_register{};
  /// Execution resumes this far past the saved address: 8 on SPARC, which saves the call's own.
  std::uint8_t return_address_offset = 0;

  /// The CFA less the caller's stack pointer: 160 on s390x, the bias on SPARC.
  std::int32_t cfa_above_caller_sp = 0;
  /// The lowest live byte of the stack less the stack pointer: 2047 on SPARC.
  std::int32_t stack_bias = 0;
  /// Bytes at the bottom of a calling frame that belong to the callee or to the kernel.
  std::uint32_t linkage_size = 0;
  std::uint32_t stack_alignment = 16;
  std::uint32_t red_zone = 0;
  std::optional<FrameChain> frame_chain{};
  /// Whether our CIEs spell out that callee-saved registers are unchanged. On MIPS, GDB 16 takes a
  /// register that has no rule from the innermost frame, past any save in between.
  bool needs_same_value_rules = false;
  /// Whether unwinders leave the stack pointer unchanged when it has no rule, and do not take it
  /// from the CFA.
  bool stack_pointer_needs_rule = false;
  std::optional<SplitColumn> split_column{};
  /// No frame need keep it, but libgcc restores it for a landing pad if a rule says how.
  std::optional<DwarfRegister> restored_if_ruled{};
  /// The callee-saved registers in which a landing pad is given its exception.
  std::vector<DwarfRegister> exception_registers{};
  std::vector<SavedVector> saved_vectors{};
  /// Whether only functions whose symbols are marked preserve those.
  bool saves_vectors_on_request = false;

  /// The slot of a register in `registers`, or `no_slot`.
  Slot slot_of(DwarfRegister dwarf) const {
    return dwarf < registers.size() && registers[dwarf].dwarf == dwarf ? static_cast<Slot>(dwarf)
                                                                       : search_for_slot(dwarf);
  }
  Slot slot_of(std::optional<DwarfRegister> dwarf) const {
    return dwarf ? slot_of(*dwarf) : no_slot;
  }
  Slot search_for_slot(DwarfRegister dwarf) const;
  const OtherRegister* find_other_register(DwarfRegister dwarf) const;
  /// Accepts names and aliases in any letter case, with or without `%` or `$`.
  std::optional<DwarfRegister> find_register(std::string_view spelling) const;
  /// "r" and the number, for a register that the ABI does not name.
  std::string register_name(DwarfRegister dwarf) const;
  SlotMask callee_saved_slots() const;
  /// Where a double is a pair of registers, and this is the low word's: how far from that word the
  /// next register's lies in memory.
  std::optional<int> high_word_offset(DwarfRegister dwarf) const;

  /// The bytes that a call pushes.
  std::int32_t pushed_by_call() const { return link_register ? 0 : address_size; }
  /// The CFA less the stack pointer, at a function's first instruction.
  std::int32_t entry_cfa_offset() const { return cfa_above_caller_sp + pushed_by_call(); }
  /// The row at a function's first instruction: what a CIE holds.
  std::vector<FrameEvent> entry_events() const;

  Address wrap(Address address) const { return address & low_bits(address_size * 8U); }
  Address without_mode(Address address) const { return address & ~Address{mode_mask}; }
};

/// In the registry's order.
std::span<const Abi* const> all_abis();
/// Accepts names, aliases and GNU triples, in any letter case. Null for an unknown one.
const Abi* find_abi(std::string_view spelling);
/// The ABI of an ELF file with this header. `entry` tells thumb from arm. Null for an unknown one.
const Abi* find_abi(std::uint16_t machine, std::uint8_t address_size, ByteOrder order,
                    Address entry = 0);

} // namespace jitrig
