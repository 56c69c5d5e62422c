#include "harness/oracle/calls/transfer.hpp"

#include <algorithm>

namespace jitrig {
namespace {

using TransferKind = Transfer::Kind;

/// How far above a call a landing may be, in a frame whose own caller is not known.
constexpr Address max_landing_distance = 4096;
constexpr Address max_pushed_arguments = 64;

bool share_function(const Site& one, const Site& other) {
  return one.function != nullptr && one.function == other.function;
}

} // namespace

TransferClassifier::TransferClassifier(const Abi& abi, CallStack& stack)
    : abi_(abi), stack_(stack),
      link_(abi.link_register ? abi.slot_of(*abi.link_register) : no_slot),
      pushed_(static_cast<Address>(abi.pushed_by_call())) {}

std::optional<Address> TransferClassifier::entry_return_address(Slot link, Address sp,
                                                                Machine& machine) const {
  const std::optional<std::uint64_t> stored =
      link != no_slot ? machine.value(link)
                      : machine.read_unsigned(sp, abi_.address_size, abi_.byte_order);
  if (!stored) {
    return std::nullopt;
  }
  return abi_.wrap((*stored & ~abi_.ignored_return_bits) + abi_.return_address_offset);
}

Transfer TransferClassifier::classify(const Site& from, const Site& to, Address sp,
                                      Machine& machine) const {
  const bool falls_through = to.pc == from.after() && !to.starts_function;
  switch (from.flow) {
  case Flow::next:
    return {};
  case Flow::call:
    // Not taken, or made only to read the pc; unless a callee that never returns comes next.
    return falls_through ? Transfer{} : after_call(from, to, sp, machine);
  case Flow::system_call:
    return after_system_call(from, to, sp, machine);
  case Flow::ret:
    // A return starts again after the kernel has filled its caller's register window.
    return abi_.has_register_windows && to.pc == from.pc ? Transfer{}
                                                         : after_jump(from, to, sp, machine);
  default:
    return falls_through || (from.is_direct && share_function(from, to) && !from.acts_as_call)
               ? Transfer{}
               : after_jump(from, to, sp, machine);
  }
}

Transfer TransferClassifier::after_call(const Site& call, const Site& to, Address sp,
                                        Machine& machine) const {
  const Activation& caller = stack_.top();
  const Address return_address = entry_return_address(call.link, sp, machine).value_or(0);
  // A delay slot that restores the link register makes it a tail call.
  const bool keeps_link =
      return_address == caller.return_address && sp + pushed_ == caller.caller_sp;
  if (return_address != call.after() && (to.pc == call.after() || keeps_link)) {
    return {};
  }
  const bool is_within_function =
      share_function(call, to) && !to.starts_function && !to.starts_fde && !call.acts_as_call;
  return {is_within_function ? TransferKind::possible_call : TransferKind::call, 0, return_address};
}

Transfer TransferClassifier::after_system_call(const Site& call, const Site& to, Address sp,
                                               Machine& machine) const {
  if (to.pc == call.after() || to.pc == call.pc) {
    return {}; // It is done, or is to be made again.
  }
  // Only a return from a signal or a change of context moves the pc.
  if (const std::size_t depth = find_returning_frame(to.pc, sp)) {
    return {TransferKind::outer_return, depth};
  }
  // A handler that changed where to return may have changed anything else.
  return stack_.top().kind == Activation::Kind::interrupted ? Transfer{TransferKind::stack_switch}
                                                            : out_of_frame(to, sp, machine);
}

Transfer TransferClassifier::after_jump(const Site& jump, const Site& to, Address sp,
                                        Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_return = jump.flow == Flow::ret;
  // A helper that builds its caller's frame returns with the stack lower than it found it.
  const bool is_helpers_return = frame.has_truth() && frame.return_address == to.pc &&
                                 sp < frame.caller_sp && (is_return || frame.has_own_link) &&
                                 frame.sp_before_switch == 0;
  if (is_return_to(frame, to.pc, sp) || is_helpers_return) {
    return {TransferKind::plain_return};
  }
  if (const Activation::PossibleCall& call = frame.possible_call;
      call.from != nullptr && call.return_address == to.pc && call.caller_sp == sp &&
      (is_return || call.from->flow == Flow::call)) {
    return {TransferKind::proved_call};
  }
  // A function may move its return address up into its caller's frame, and go on there.
  if (!is_return && link_ == no_slot && sp > frame.caller_sp && frame.has_truth() &&
      share_function(jump, to) && !to.starts_function &&
      entry_return_address(no_slot, sp, machine) == frame.return_address) {
    return {};
  }
  if (frame.is_away && !jump.is_direct && (sp > frame.caller_sp || sp < frame.departure)) {
    return out_of_frame(to, sp, machine);
  }
  const bool is_not_taken = to.pc == jump.after() && !to.starts_function;
  const bool is_branch =
      share_function(jump, to) && !is_return && !jump.acts_as_call && sp <= frame.caller_sp;
  if (is_not_taken || is_branch) {
    return {};
  }
  if (to.starts_function && to.under_test && !is_return && has_moved_return_address(sp, machine)) {
    return {TransferKind::moving_tail_call};
  }
  return stays_in_frame(jump, to, sp, machine) ? within_frame(jump, to, sp, machine)
                                               : out_of_frame(to, sp, machine);
}

bool TransferClassifier::has_moved_return_address(Address sp, Machine& machine) const {
  constexpr Address max_arguments = 1U << 20U;
  const Activation& frame = stack_.top();
  const Address entry_sp = frame.caller_sp - pushed_;
  const auto holds_it = [&](Address slot) {
    return entry_return_address(no_slot, slot, machine) == frame.return_address;
  };
  // Higher up may lie an outer call from the same place.
  const Activation& outer = stack_.at(std::max<std::size_t>(stack_.depth(), 2) - 2);
  return link_ == no_slot && frame.kind == Activation::Kind::called && sp != entry_sp &&
         sp - entry_sp + max_arguments < 2 * max_arguments && holds_it(sp) &&
         (sp > entry_sp ? sp + pushed_ < outer.caller_sp : !holds_it(entry_sp));
}

bool TransferClassifier::stays_in_frame(const Site& jump, const Site& to, Address sp,
                                        Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_return = jump.flow == Flow::ret;
  if (!frame.has_truth()) {
    return !is_return && frame.sp_before_switch == 0;
  }
  const Address entry_sp = frame.caller_sp - pushed_;
  if (sp >= entry_sp) {
    // A runtime may land in a handler with the callee's return address still on the stack.
    const bool lands = link_ == no_slot && frame.sp_before_switch != 0 && !jump.is_direct &&
                       !to.starts_function && frame.call_site != nullptr &&
                       share_function(*frame.call_site, to);
    return sp == entry_sp && !lands && keeps_return_address(jump, machine);
  }
  if (is_return) {
    return share_function(jump, to);
  }
  const bool switched_down =
      sp < frame.sp_before_switch && !share_function(jump, to) && !jump.is_direct;
  return !switched_down;
}

/// With the stack as it was on entry, it is a tail call unless the return address is gone.
bool TransferClassifier::keeps_return_address(const Site& jump, Machine& machine) const {
  Activation& frame = stack_.top();
  const auto is_it = [&](std::uint64_t value) {
    return ((abi_.wrap(value + abi_.return_address_offset) ^ frame.return_address) &
            ~(abi_.signature_bits | abi_.ignored_return_bits)) == 0;
  };
  if (link_ == no_slot || is_it(machine.value(link_))) {
    return true;
  }
  const Address lowest = frame.caller_sp + static_cast<Address>(abi_.stack_bias);
  if (frame.peek().sight >= Sight::blind) {
    // It was not followed, so it is looked for wherever a frameless function could keep it.
    // Before a direct jump, which is no way back to a caller, it may be in a saved context too.
    bool is_somewhere = jump.is_direct;
    for (std::size_t slot = 0; slot < abi_.registers.size() && !is_somewhere; ++slot) {
      is_somewhere = is_it(machine.value(static_cast<Slot>(slot)));
    }
    for (Address offset = 0; offset < abi_.linkage_size && !is_somewhere;
         offset += abi_.address_size) {
      is_somewhere = is_it(
          machine.read_unsigned(lowest + offset, abi_.address_size, abi_.byte_order).value_or(0));
    }
    const std::size_t outer = stack_.depth() - 2;
    const bool is_outer_link =
        stack_.at(outer).has_truth() && stack_.at(outer).caller_sp == frame.caller_sp &&
        stack_.at(outer).return_address == entry_return_address(link_, frame.caller_sp, machine);
    return is_somewhere && jump.flow != Flow::ret && frame.sp_before_switch == 0 && !is_outer_link;
  }
  const Provenance& provenance = frame.knowledge().provenance;
  const Slot holder = provenance.holder_of(return_address_column);
  return (holder != no_slot && is_it(machine.value(holder))) ||
         (frame.sp_before_switch == 0 &&
          std::ranges::any_of(provenance.homes(), [&](const Provenance::Home& home) {
            return home.origin == return_address_column && home.address >= lowest;
          }));
}

Transfer TransferClassifier::within_frame(const Site& jump, const Site& to, Address sp,
                                          Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_at_entry_level = sp + pushed_ == frame.caller_sp;
  const bool may_be_call = to.starts_function && (is_at_entry_level || to.under_test);
  if (link_ == no_slot && !may_be_call && !jump.acts_as_call) {
    return {TransferKind::jump};
  }
  const std::optional<Address> return_address = entry_return_address(link_, sp, machine);
  const bool is_linked =
      link_ != no_slot && jump.flow != Flow::ret && return_address == jump.after();
  if (is_linked || jump.acts_as_call) {
    return {is_linked ? TransferKind::call : TransferKind::linked_jump, 0,
            return_address.value_or(0)};
  }
  if (may_be_call && is_at_entry_level && return_address == frame.return_address) {
    return {TransferKind::tail_call};
  }
  if (may_be_call && return_address && to.under_test && frame.possible_call.from == nullptr) {
    return {TransferKind::possible_call, 0, *return_address};
  }
  return {TransferKind::jump};
}

std::size_t TransferClassifier::find_returning_frame(Address pc, Address sp) const {
  for (std::size_t depth = stack_.depth() - 1; depth > 0; --depth) {
    // A recursion has one return address at many depths; only the last may have popped arguments.
    if (is_return_to(stack_.at(depth), pc, sp) && !is_return_to(stack_.at(depth - 1), pc, sp)) {
      return depth;
    }
  }
  return 0;
}

Transfer TransferClassifier::out_of_frame(const Site& to, Address sp, Machine& machine) const {
  if (const std::size_t depth = find_returning_frame(to.pc, sp)) {
    return {TransferKind::outer_return, depth};
  }
  const bool may_be_entry = to.starts_function || to.function == nullptr;
  const std::optional<Address> link =
      may_be_entry ? entry_return_address(link_, sp, machine) : std::nullopt;
  Transfer transfer{TransferKind::stack_switch};
  bool is_function_found =
      link_ != no_slot; // Arguments are pushed only where return addresses are.
  for (std::size_t depth = stack_.depth() - 1; depth > 0; --depth) {
    const Activation& frame = stack_.at(depth);
    if (!frame.has_truth()) {
      continue;
    }
    if (frame.kind == Activation::Kind::called && frame.caller_sp == sp + pushed_ &&
        frame.return_address == link) {
      return {TransferKind::outer_tail_call, depth};
    }
    const bool is_from_function =
        frame.call_site != nullptr && share_function(*frame.call_site, to) && !to.starts_function;
    // The landing may have more arguments pushed than its frame's latest call had.
    const bool has_more_pushed =
        frame.caller_sp - sp - 1 < max_pushed_arguments && !is_function_found;
    if (is_from_function && (frame.caller_sp == sp + pushed_ || has_more_pushed)) {
      return {TransferKind::landing, depth - 1};
    }
    is_function_found |= is_from_function;
    if (has_more_pushed) {
      continue;
    }
    // A frame that has left its stack has its callees on the other one.
    if (frame.caller_sp > sp) {
      if (stack_.at(depth - 1).departure == 0 ||
          sp - stack_.at(depth - 1).departure > max_landing_distance) {
        break;
      }
      continue;
    }
    const Activation& caller = stack_.at(depth - 1);
    // Anything above the level at which a frame has called or jumped is its data, perhaps another
    // stack.
    const bool is_callers_level =
        frame.caller_sp == sp || (sp <= caller.highest_level && sp < caller.caller_sp);
    const bool is_in_caller =
        is_from_function && (caller.has_truth() ? sp <= caller.caller_sp
                                                : sp - frame.caller_sp <= max_landing_distance);
    if (is_callers_level || is_in_caller) {
      transfer = {TransferKind::landing, depth - 1};
    }
  }
  return transfer;
}

} // namespace jitrig
