#pragma once

// Judging a row is slow, and mostly gives what it gave last time. A shortcut is what remains to be
// done when a frame of the same shape comes to the same segment: every value that could have
// changed is compared again, and every assumption of the first judgement is chosen. If anything
// differs, the judge is asked after all.

#include "harness/oracle/blocks/flat_machine.hpp"
#include "harness/oracle/calls/activation.hpp"

namespace jitrig {

/// That one or two registers add up to an address in a stretch, which is placed from the caller's
/// stack pointer and may wrap around.
struct Guard {
  Address bias = 0;
  Address span = 0;
  Slot base = no_slot;
  Slot index = no_slot;

  friend bool operator==(const Guard&, const Guard&) = default;
};

/// For a row that `ValueCheck`s cannot express.
struct RowCheck {
  const PreparedRow* row = nullptr;
  Address pc = 0;
  SlotMask columns = 0;
  /// The lowest address that a rule may read, less the stack pointer.
  std::optional<Address> lowest_read{};
};

/// Never changes once it is in a list. What a cached one needs comes last, next to its checks.
struct Shortcut {
  const Shape* from = nullptr;
  const Shortcut* older = nullptr;
  const Shape* to = nullptr;
  Guard stack_pointer{};
  /// Where the frame must have been entered, when that is how its saves are known.
  Address entry = 0;
  Address return_address = 0; ///< That the frame must have, if its rows skip its caller.
  const RowCheck* row_check = nullptr;

  std::uint16_t instructions = 0; ///< How many it checks.
  std::uint8_t guard_count = 0;
  std::uint8_t register_checks_end = 0;
  std::uint8_t fresh_checks_end = 0;
  std::uint8_t checks_end = 0;
  std::uint8_t rank = 0; ///< How many the list has, with it.
  bool is_checking = false;
  bool counts_visits = false;  ///< For code that is only observed.
  bool has_rare_tests = false; ///< Any of `entry`, `return_address` and `row_check`.
  bool is_bare = false; ///< With no other thread about, only the stack pointer need be looked at.
  bool has_only_words = false; ///< Each of its slots holds a whole register of 8 bytes.
  const Guard* guards = nullptr;
  /// Of registers, then of slots, then of the slots that `from` holds to be right.
  const ValueCheck* checks = nullptr;
  std::int32_t slots_begin = 0;
  std::uint32_t slots_size = 0;
};

/// The registers that a callee found on entry.
struct EntryRegisters {
  const TargetRegisters& set;

  [[gnu::always_inline]] std::uint64_t value(Slot slot) const { return set.values()[slot]; }
  RegisterSet registers(SlotMask /*wanted*/) const { return set.unpack(); }
};

/// Decides whether shortcuts apply. It belongs to one thread, and needs no lock.
class ShortcutTester {
public:
  ShortcutTester(const Abi& abi, FlatMachine& machine)
      : abi_(abi), machine_(machine), sp_(abi.slot_of(abi.stack_pointer)), order_(abi.byte_order),
        address_mask_(abi.wrap(~Address{0})) {}

  /// `depth` is the caller's stack pointer less the frame's.
  bool allows_depth(const Shortcut& shortcut, Address depth) const {
    return ((shortcut.stack_pointer.bias - depth) & address_mask_) <= shortcut.stack_pointer.span;
  }
  /// All else. With `rereads`, the slots that the frame's own code has not written are compared
  /// too.
  template <typename Registers>
  [[gnu::always_inline]] bool passes(const Shortcut& shortcut, const Activation& frame,
                                     Registers& registers, bool rereads) {
    const Address base = frame.caller_sp;
    for (const Guard& guard : std::span(shortcut.guards, shortcut.guard_count)) {
      const Address sum =
          registers.value(guard.base) + (guard.index != no_slot ? registers.value(guard.index) : 0);
      if (((sum + guard.bias - base) & address_mask_) > guard.span) {
        return false;
      }
    }
    std::uint64_t difference = 0;
    for (const ValueCheck& check : std::span(shortcut.checks, shortcut.register_checks_end)) {
      difference |=
          (registers.value(check.source) << check.shift ^ frame.entry[check.column]) & check.bits;
    }
    const std::uint8_t end = rereads ? shortcut.checks_end : shortcut.fresh_checks_end;
    return difference == 0 &&
           (end == shortcut.register_checks_end || has_right_slots(shortcut, frame, end)) &&
           (!shortcut.has_rare_tests || passes_rare_tests(shortcut, frame, registers));
  }

private:
  /// Up to the check at `end`.
  bool has_right_slots(const Shortcut& shortcut, const Activation& frame, std::size_t end);
  template <typename Registers>
  [[gnu::noinline]] bool passes_rare_tests(const Shortcut& shortcut, const Activation& frame,
                                           Registers& registers) {
    return (shortcut.entry == 0 || shortcut.entry == frame.entry_site->pc) &&
           (shortcut.return_address == 0 || shortcut.return_address == frame.return_address) &&
           (shortcut.row_check == nullptr ||
            passes(*shortcut.row_check, frame,
                   registers.registers(shortcut.row_check->row->inputs() | slot_bit(sp_))));
  }
  bool passes(const RowCheck& check, const Activation& frame, const RegisterSet& registers);

  const Abi& abi_;
  FlatMachine& machine_;
  Slot sp_;
  ByteOrder order_;
  Address address_mask_;
  Recovered recovered_;
};

} // namespace jitrig
