// How the oracle keeps its call stack. A transfer is judged where it arrives, since only then is it
// known whether it was taken, what its delay slot did, and where an indirect one led.

#include "harness/oracle/oracle.hpp"
#include "harness/unwind/cfi/cfi_table.hpp"

#include <algorithm>
#include <utility>

namespace jitrig {
namespace {

/// The most that a callee may pop of its caller's arguments.
constexpr Address max_popped_arguments = 4096;

/// The register in which a call leaves its return address; `no_slot` when it pushes it.
Slot link_of(const Instruction& call, Slot usual, Slot sp) {
  Slot link = usual;
  for (const Effect& effect : call.effects) {
    if (effect.to == usual) {
      return usual;
    }
    link = effect.to != sp && effect.to != no_slot ? effect.to : link;
  }
  return usual == no_slot ? no_slot : link;
}

bool is_return_to(const Activation& frame, Address pc, Address sp) {
  return frame.has_truth() && frame.return_address == pc &&
         sp - frame.caller_sp <= max_popped_arguments;
}

} // namespace

Address Oracle::address_after(const Site& transfer) const {
  return transfer.pc + transfer.instruction.size_with_delay_slot(abi_);
}

std::optional<Address> Oracle::entry_return_address(Slot link, Machine& machine) const {
  const RegisterSet& registers = machine.registers(slot_bit(link) | slot_bit(sp_));
  const std::optional<std::uint64_t> stored =
      link != no_slot
          ? registers.get(link)
          : machine.read_unsigned(registers.values[sp_], abi_.address_size, abi_.byte_order);
  if (!stored) {
    return std::nullopt;
  }
  return abi_.wrap((*stored & ~abi_.ignored_return_bits) + abi_.return_address_offset);
}

Activation& Oracle::enter(Activation::Kind kind, Slot link, Machine& machine) {
  const RegisterSet& registers = machine.registers(carried_ | slot_bit(sp_) | slot_bit(link));
  const Address sp = registers.values[sp_];
  Activation& caller = thread_->stack.top();
  if (kind == Activation::Kind::called && caller.sp_before_switch == 0) {
    caller.highest_level =
        std::max(caller.highest_level, sp + static_cast<Address>(abi_.pushed_by_call()));
  }
  Activation& frame = thread_->stack.push(kind);
  for_each_slot(carried_ & registers.known,
                [&](Slot slot) { frame.entry.set(slot, registers.values[slot]); });
  frame.caller_sp = sp + static_cast<Address>(abi_.pushed_by_call());
  frame.entry.set(sp_, frame.caller_sp);
  frame.return_address = entry_return_address(link, machine).value_or(0);
  frame.provenance.start(callee_saved_ & ~slot_bit(link), link);
  if (link == no_slot) {
    frame.provenance.add_home({sp, abi_.address_size, return_address_column});
  }
  return frame;
}

void Oracle::return_from_top(Machine& machine) {
  CallStack& stack = thread_->stack;
  Activation& frame = stack.top();
  if (frame.kind == Activation::Kind::interrupted) {
    stack.pop();
    return;
  }
  const Site* call = frame.call_site;
  const bool from_tested = call != nullptr && call->under_test;
  if (from_tested) {
    // The callee may have overwritten what the caller's rules read.
    check_call_site(stack.depth() - 1, machine);
  }
  if (from_tested || frame.ran_tested_code) {
    settle_registers(frame, machine);
  }
  if (from_tested) {
    const Address lowest =
        stack_pointer(machine) + static_cast<Address>(abi_.stack_bias) - abi_.red_zone;
    stack.at(stack.depth() - 2).provenance.inherit(frame.provenance, lowest);
  }
  if (frame.after_gap) {
    thread_->located = false;
    thread_->depth_at_gap = 0;
  }
  stack.pop();
}

void Oracle::abandon_top() {
  Activation& frame = thread_->stack.top();
  if (frame.kind == Activation::Kind::assumed) {
    instructions_checked_ -= frame.checks;
    withdraw(frame, 0,
             "it was entered unseen and did not return as a call does, so its caller is not known");
  }
  thread_->stack.pop();
}

void Oracle::arrive(Site& site, Machine& machine) {
  Thread& thread = *thread_;
  if (thread.is_signalled) {
    arrive_in_handler(site, machine);
    return;
  }
  if (!thread.located) {
    arrive_after_gap(site, machine);
    return;
  }
  Site& transfer = *std::exchange(thread.transfer, nullptr);
  if (const Site* unseen = std::exchange(thread.delay_slot, nullptr)) {
    if (transfer.instruction.delay_slot == DelaySlot::always ||
        site.pc != address_after(transfer)) {
      apply_effects(*unseen, thread.at_branch, false);
    }
  }
  if (site.pc != address_after(transfer)) {
    thread.predicated_until = 0;
  }
  if (transfer.instruction.flow == Flow::call) {
    arrive_after_call(transfer, site, machine);
  } else if (transfer.instruction.target && transfer.function == site.function &&
             site.function != nullptr && !transfer.acts_as_call) {
    return;
  } else if (site.pc != address_after(transfer) || transfer.instruction.flow == Flow::ret ||
             site.starts_function) {
    arrive_after_jump(transfer, site, machine);
  }
}

bool Oracle::is_call_within_function(const Site& call, const Site& site) const {
  return site.function != nullptr && site.function == call.function && !site.starts_function &&
         !call.acts_as_call &&
         !code_.starts_fde(*site.function->module, abi_.without_mode(site.pc));
}

void Oracle::arrive_after_call(Site& call, Site& site, Machine& machine) {
  CallStack& stack = thread_->stack;
  const Address after = address_after(call);
  // Not taken, or made only to read the pc; unless a callee that never returns comes next.
  if (site.pc == after && !site.starts_function) {
    return;
  }
  const Slot link = link_of(call.instruction, link_, sp_);
  machine.registers(carried_ | slot_bit(sp_) | slot_bit(link));
  const Address return_address = entry_return_address(link, machine).value_or(0);
  const Address caller_sp = stack_pointer(machine) + static_cast<Address>(abi_.pushed_by_call());
  Activation& caller = stack.top();
  if (return_address != after && (site.pc == after || (return_address == caller.return_address &&
                                                       caller_sp == caller.caller_sp))) {
    return; // A delay slot that restores the link register makes it a tail call.
  }
  if (is_call_within_function(call, site)) {
    caller.possible_call = {&call, return_address, caller_sp, caller.changes.size()};
    return;
  }
  Activation& callee = enter(Activation::Kind::called, link, machine);
  callee.call_site = &call;
  callee.has_own_link = link != link_;
  if (call.under_test) {
    check_outer_frames(machine);
  }
}

void Oracle::arrive_after_jump(Site& jump, Site& site, Machine& machine) {
  CallStack& stack = thread_->stack;
  Activation& frame = stack.top();
  const Address sp = stack_pointer(machine);
  const bool is_return = jump.instruction.flow == Flow::ret;
  // A helper that builds its caller's frame returns with the stack lower than it found it.
  if (is_return_to(frame, site.pc, sp) ||
      (frame.has_truth() && frame.return_address == site.pc && sp < frame.caller_sp &&
       (is_return || frame.has_own_link))) {
    return_from_top(machine);
    return;
  }
  if (Activation::PossibleCall& call = frame.possible_call;
      call.from != nullptr && call.return_address == site.pc && call.caller_sp == sp &&
      (is_return || call.from->instruction.flow == Flow::call)) {
    std::exchange(call.from, nullptr)->acts_as_call = true;
    withdraw(frame, call.first_change, "its first call did not look like one");
    frame.provenance.forget_registers();
    return;
  }
  if (jump.instruction.flow == Flow::system_call) {
    // Only a return from a signal moves the pc, and the handler may have changed where to.
    if (site.pc != address_after(jump) && !return_to_outer_frame(site.pc, sp, machine)) {
      stack.push(Activation::Kind::unknown);
    }
    return;
  }
  if (site.pc == address_after(jump) && !site.starts_function) {
    return;
  }
  const bool same_function = site.function != nullptr && site.function == jump.function;
  if (same_function && !is_return && !jump.acts_as_call && sp <= frame.caller_sp) {
    return;
  }
  if (leave_non_locally(jump, site, sp, machine)) {
    return;
  }
  const Address caller_sp = sp + static_cast<Address>(abi_.pushed_by_call());
  const bool is_linked =
      link_ != no_slot && !is_return && entry_return_address(link_, machine) == address_after(jump);
  if (is_linked || jump.acts_as_call) {
    Activation& callee = enter(Activation::Kind::called, link_, machine);
    // A return address that was made by hand need not follow the jump.
    callee.call_site = is_linked ? &jump : nullptr;
    if (is_linked && jump.under_test) {
      check_outer_frames(machine);
    }
  } else if (caller_sp != frame.caller_sp && !(site.under_test && site.starts_function)) {
    frame.highest_level = std::max(frame.highest_level, sp);
  } else if (site.starts_function) {
    const std::optional<Address> return_address = entry_return_address(link_, machine);
    if (return_address == frame.return_address && caller_sp == frame.caller_sp) {
      start_tail_call(frame, machine);
    } else if (return_address && site.under_test && frame.possible_call.from == nullptr) {
      frame.highest_level = std::max(frame.highest_level, sp);
      frame.possible_call = {&jump, *return_address, caller_sp, frame.changes.size()};
    }
  }
}

void Oracle::start_tail_call(Activation& frame, Machine& machine) {
  // Whatever the previous function did, what is in its place again may be followed from there.
  const RegisterSet& registers = machine.registers(callee_saved_);
  SlotMask restored = 0;
  for_each_slot(callee_saved_ & registers.known, [&](Slot slot) {
    restored |= registers.values[slot] == frame.entry.values[slot] ? slot_bit(slot) : 0;
  });
  frame.provenance.confirm(restored, link_,
                           frame.caller_sp - static_cast<Address>(abi_.pushed_by_call()) +
                               static_cast<Address>(abi_.stack_bias));
}

bool Oracle::return_to_outer_frame(Address pc, Address sp, Machine& machine) {
  CallStack& stack = thread_->stack;
  for (std::size_t index = stack.depth() - 1; index > 0; --index) {
    const Activation& frame = stack.at(index);
    // A recursion has one return address at many depths; only the last may have popped arguments.
    if (is_return_to(frame, pc, sp) && !is_return_to(stack.at(index - 1), pc, sp)) {
      while (stack.depth() > index + 1) {
        abandon_top();
      }
      if (frame.kind == Activation::Kind::assumed || frame.kind == Activation::Kind::interrupted ||
          !thread_->located) {
        thread_->located = true;
        return_from_top(machine);
      } else {
        stack.pop();
      }
      return true;
    }
  }
  return false;
}

bool Oracle::keeps_return_address(const Activation& frame, Machine& machine) const {
  const auto is_it = [&](std::optional<std::uint64_t> value) {
    return value && ((abi_.wrap(*value + abi_.return_address_offset) ^ frame.return_address) &
                     ~(abi_.signature_bits | abi_.ignored_return_bits)) == 0;
  };
  if (link_ == no_slot || is_it(machine.registers(slot_bit(link_)).get(link_))) {
    return true;
  }
  const Slot holder = frame.provenance.holder_of(return_address_column);
  const Address lowest = frame.caller_sp + static_cast<Address>(abi_.stack_bias);
  return is_it(machine.registers(slot_bit(holder)).get(holder)) ||
         std::ranges::any_of(frame.provenance.homes(), [&](const Provenance::Home& home) {
           return home.origin == return_address_column && home.address >= lowest &&
                  frame.sp_before_switch == 0;
         });
}

bool Oracle::leave_non_locally(const Site& jump, const Site& site, Address sp, Machine& machine) {
  CallStack& stack = thread_->stack;
  Activation& frame = stack.top();
  const bool is_return = jump.instruction.flow == Flow::ret;
  const bool same_function = site.function != nullptr && site.function == jump.function;
  const Address entry_sp = frame.caller_sp - static_cast<Address>(abi_.pushed_by_call());
  const bool switched_down =
      sp < frame.sp_before_switch && !same_function && !jump.instruction.target;
  // With the stack as it was on entry, it is a tail call unless the return address is gone.
  const bool stays = !frame.has_truth() ? !is_return && frame.sp_before_switch == 0
                     : sp == entry_sp
                         ? keeps_return_address(frame, machine)
                         : sp < entry_sp && (is_return ? same_function : !switched_down);
  if (stays) {
    frame.sp_before_switch = 0;
    return false;
  }

  // What longjmp or an unwinder does to its own frame on the way out describes the destination.
  const auto first_fault = std::ranges::find_if(
      frame.changes, [](const Activation::Change& change) { return change.column != no_slot; });
  if (frame.sp_before_switch != 0 || is_return) {
    withdraw(frame, static_cast<std::size_t>(first_fault - frame.changes.begin()),
             "it leaves by a non-local exit, before which its rows may describe the destination");
  }
  if (return_to_outer_frame(site.pc, sp, machine)) {
    stack.top().provenance.forget_registers();
    return true;
  }
  std::size_t lowest = stack.depth();
  for (std::size_t index = stack.depth() - 1; index > 0; --index) {
    const Activation& outer = stack.at(index);
    if (outer.has_truth() && outer.caller_sp > sp) {
      break;
    }
    const Site* call = outer.call_site;
    const bool lands_in_caller =
        call != nullptr && call->function != nullptr && call->function == site.function;
    // Anything above the level at which a frame has called or jumped is its data, perhaps another
    // stack.
    const bool is_callers_level =
        outer.caller_sp == sp ||
        (sp <= stack.at(index - 1).highest_level && sp < stack.at(index - 1).caller_sp);
    lowest = outer.has_truth() && (is_callers_level || lands_in_caller) ? index : lowest;
  }
  if (lowest == stack.depth()) {
    // Another stack, such as a coroutine's. The frames stay, in case it comes back.
    if (frame.has_truth()) {
      stack.push(Activation::Kind::unknown);
    }
    return true;
  }
  const bool knows_destination = stack.at(lowest).call_site != nullptr;
  while (stack.depth() > lowest) {
    abandon_top();
  }
  stack.top().provenance.forget_registers();
  stack.top().sp_before_switch = 0;
  if (!knows_destination) {
    stack.push(Activation::Kind::unknown);
  }
  return true;
}

void Oracle::arrive_after_gap(Site& site, Machine& machine) {
  Thread& thread = *thread_;
  CallStack& stack = thread.stack;
  const Address sp = stack_pointer(machine);
  if (return_to_outer_frame(site.pc, sp, machine)) {
    return;
  }
  if (site.starts_function) {
    const Address caller_sp = sp + static_cast<Address>(abi_.pushed_by_call());
    const Address return_address = entry_return_address(link_, machine).value_or(0);
    // The callee that ran unseen may have ended in a tail call.
    if (Activation& top = stack.top();
        top.has_truth() && top.call_site != nullptr && top.caller_sp == caller_sp &&
        top.return_address == return_address && !top.ran_tested_code) {
      top.provenance.forget_registers();
      start_tail_call(top, machine);
      top.is_signed = false;
      thread.located = true;
      return;
    }
    while (stack.depth() > 1 &&
           (!stack.top().has_truth() || stack.top().caller_sp < caller_sp ||
            (stack.top().caller_sp == caller_sp && stack.top().ran_tested_code))) {
      abandon_top();
    }
    Activation& frame = enter(Activation::Kind::assumed, link_, machine);
    frame.caller_checked = frame.after_gap = true;
    if (follows_call_to(frame.return_address, site.pc, machine)) {
      frame.kind = Activation::Kind::called;
    }
    thread.located = true;
  } else if (thread.depth_at_gap == stack.depth() && site.function != nullptr &&
             site.function == thread.function_at_gap && sp == thread.sp_at_gap) {
    // A loop ran unseen, and has now taken a new path.
    stack.top().provenance.forget_registers();
    stack.top().signed_known = false;
    thread.located = true;
  }
}

bool Oracle::rejoin_frame(const Site& site, Address sp) {
  CallStack& stack = thread_->stack;
  for (std::size_t index = stack.depth() - 1; index > 0 && stack.at(index).caller_sp <= sp;
       --index) {
    const Activation& callee = stack.at(index);
    if (callee.call_site != nullptr && callee.call_site->function == site.function &&
        callee.caller_sp == sp) {
      while (stack.depth() > index) {
        abandon_top();
      }
      stack.top().provenance.forget_registers();
      return true;
    }
  }
  return false;
}

bool Oracle::follows_call_to(Address return_address, Address callee, Machine& machine) const {
  for (Address back = abi_.instruction_alignment; back <= 8; back += abi_.instruction_alignment) {
    const Address pc = return_address - back;
    const Address address = abi_.without_mode(pc);
    const auto call =
        sites_.decoder().decode(read_readable(machine, {address, address + back}), pc);
    if (call && call->flow == Flow::call && call->target == callee &&
        call->size_with_delay_slot(abi_) == back) {
      return true;
    }
  }
  return false;
}

void Oracle::signal(Machine& machine) {
  Thread& thread = *thread_;
  const Address pc = machine.pc();
  if (thread.is_signalled) {
    // A second signal, before the first one's handler has run an instruction.
    arrive_in_handler(sites_.at(pc, machine), machine);
  } else if (thread.located && thread.previous != nullptr && thread.previous->pc == pc) {
    // Its effects were applied in advance, and will be again when it is resumed.
    thread.stack.top().provenance.give_up();
    thread.stack.top().signed_known &= !thread.previous->instruction.toggles_signature;
    thread.transfer = thread.delay_slot = nullptr;
  } else if (thread.delay_slot != nullptr && thread.delay_slot->pc == pc) {
    lose_sight(machine);
  } else if (thread.located && thread.transfer != nullptr) {
    arrive(sites_.at(pc, machine), machine);
  }
  thread.is_signalled = true;
  thread.interrupted_pc = pc;
  thread.interrupted = machine.registers(all_slots);
}

void Oracle::arrive_in_handler(Site& site, Machine& machine) {
  Thread& thread = *thread_;
  thread.is_signalled = false;
  const Address interrupted_sp = thread.interrupted.values[sp_];
  if (stack_pointer(machine) == interrupted_sp) {
    // It had no handler.
    if (!thread.located) {
      arrive_after_gap(site, machine);
    }
    return;
  }
  if (!thread.located) {
    thread.stack.push(Activation::Kind::unknown);
  }
  Activation& frame = thread.stack.push(Activation::Kind::interrupted);
  frame.return_address = thread.interrupted_pc;
  frame.caller_sp = interrupted_sp;
  frame.entry = thread.interrupted;
  frame.provenance.give_up();
  // On 64-bit PowerPC it may be the trampoline that runs first, and calls the handler.
  const Fde* fde = site.function != nullptr
                       ? site.function->module->object.cfi().find(abi_.without_mode(site.pc))
                       : nullptr;
  const bool is_handler = fde == nullptr || !fde->cie->signal_frame;
  if (is_handler && site.function != nullptr && !site.starts_function) {
    // The engine stopped late, so the state on entry is gone.
    thread.stack.push(Activation::Kind::unknown);
    if (site.under_test) {
      site.function->unchecked.insert("it was entered unseen, so its caller is not known");
    }
  } else if (is_handler) {
    signal_trampolines_.insert(
        abi_.without_mode(enter(Activation::Kind::called, link_, machine).return_address));
  }
  thread.located = true;
  thread.predicated_until = 0;
}

} // namespace jitrig
