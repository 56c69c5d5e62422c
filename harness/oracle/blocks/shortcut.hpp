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
  RegisterSum registers{};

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

/// Never changes once it is in a list. It leaves out the checks that `from` holds.
struct Shortcut {
  const Shape* from = nullptr;
  const Shortcut* older = nullptr;
  const Shape* to = nullptr;
  Guard stack_pointer{};
  /// Where the frame must have been entered, when that is how its saves are known.
  Address entry = 0;
  Address return_address = 0; ///< That the frame must have, if its rows skip its caller.
  const RowCheck* row_check = nullptr;
  Segment* counted = nullptr; ///< Its own, if that is only observed.

  std::uint16_t instructions = 0; ///< How many it checks.
  std::uint8_t guard_count = 0;
  std::uint8_t register_count = 0;
  std::uint8_t rank = 0; ///< How many the list has, with it.
  bool is_checking = false;
  bool has_rare_tests = false; ///< Any of `entry`, `return_address` and `row_check`.
  const Guard* guards = nullptr;
  const ValueCheck* registers = nullptr;
  SlotChecks slots{};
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
      : abi_(abi), machine_(machine), sp_(abi.slot_of(abi.stack_pointer)),
        address_mask_(abi.wrap(~Address{0})) {}

  [[gnu::always_inline]] Address wrap(Address address) const { return address & address_mask_; }
  /// `depth` is the caller's stack pointer less the frame's.
  bool allows_depth(const Shortcut& shortcut, Address depth) const {
    return wrap(shortcut.stack_pointer.bias - depth) <= shortcut.stack_pointer.span;
  }
  /// All else.
  template <typename Registers>
  [[gnu::always_inline]] bool passes(const Shortcut& shortcut, const Activation& frame,
                                     Registers& registers) {
    const Address base = frame.caller_sp;
    for (const Guard& guard : std::span(shortcut.guards, shortcut.guard_count)) {
      const auto [one, other] = guard.registers;
      const Address sum = registers.value(one) + (other != no_slot ? registers.value(other) : 0);
      if (wrap(sum + guard.bias - base) > guard.span) {
        return false;
      }
    }
    std::uint64_t difference = 0;
    for (const ValueCheck& check : std::span(shortcut.registers, shortcut.register_count)) {
      difference |=
          (registers.value(check.source) << check.shift ^ frame.entry[check.column]) & check.bits;
    }
    return difference == 0 && shortcut.slots.pass(frame, machine_) &&
           (!shortcut.has_rare_tests || passes_rare_tests(shortcut, frame, registers));
  }

private:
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
  Address address_mask_;
  Recovered recovered_;
};

} // namespace jitrig
