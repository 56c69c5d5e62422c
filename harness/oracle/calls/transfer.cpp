#include "harness/oracle/calls/transfer.hpp"

#include <algorithm>

namespace jitrig {
namespace {

using TransferKind = Transfer::Kind;

bool share_instance(const Site& one, const Site& other) {
  return one.instance != nullptr && one.instance == other.instance;
}

} // namespace

TransferClassifier::TransferClassifier(const Abi& abi, CallStack& stack, ParkedTest is_parked)
    : abi_(abi), stack_(stack), is_parked_(std::move(is_parked)),
      link_(abi.slot_of(abi.link_register)), pushed_(static_cast<Address>(abi.pushed_by_call())) {}

[[gnu::flatten]] Transfer TransferClassifier::classify(const Site& from, const Site& to, Address sp,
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
    return falls_through || (from.is_direct && share_instance(from, to) && !from.acts_as_call)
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
      share_instance(call, to) && !to.starts_function && !to.starts_fde && !call.acts_as_call;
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
  return stack_.top().kind == Truth::Kind::interrupted ? Transfer{TransferKind::stack_switch}
                                                       : out_of_frame(to, sp, machine);
}

/// A callee may pop its arguments, but no more than its caller's frame holds.
bool TransferClassifier::returns_to(std::size_t depth, Address pc, Address sp) const {
  const Activation& frame = stack_.at(depth);
  if (!frame.has_truth() || frame.return_address != pc || sp < frame.caller_sp) {
    return false;
  }
  const Activation& caller = stack_.at(depth - 1);
  const bool is_loaded = stack_.top().is_away();
  if (sp == frame.caller_sp) {
    return true;
  }
  return caller.has_truth() && !caller.is_away()
             ? sp < caller.caller_sp && !(is_loaded && is_parked_(pc, sp))
             : !is_loaded;
}

const Activation::PossibleCall* TransferClassifier::find_proved_call(const Site& jump, Address pc,
                                                                     Address sp) const {
  const std::vector<Activation::PossibleCall>& calls = stack_.top().possible_calls;
  if (calls.empty() || calls.back().caller_sp > sp) {
    return nullptr;
  }
  const Activation::PossibleCall& call =
      *std::ranges::lower_bound(calls, sp, std::greater{}, &Activation::PossibleCall::caller_sp);
  const bool is_proved = call.return_address == pc && call.caller_sp == sp &&
                         (jump.flow == Flow::ret || call.from->flow == Flow::call);
  return is_proved ? &call : nullptr;
}

Transfer TransferClassifier::after_jump(const Site& jump, const Site& to, Address sp,
                                        Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_return = jump.flow == Flow::ret;
  // A helper that builds its caller's frame returns with the stack lower than it found it.
  const bool is_helpers_return = frame.has_truth() && frame.return_address == to.pc &&
                                 sp < frame.caller_sp && (is_return || frame.has_own_link) &&
                                 !frame.is_away();
  if (returns_to(stack_.depth() - 1, to.pc, sp) || is_helpers_return) {
    // One that has worked in its caller's frame, as libffi's does, may have described this return.
    return frame.has_called_away() && sp != frame.caller_sp
               ? Transfer{TransferKind::outer_return, stack_.depth() - 1}
               : Transfer{TransferKind::plain_return};
  }
  if (const Activation::PossibleCall* call = find_proved_call(jump, to.pc, sp)) {
    return {TransferKind::proved_call,
            static_cast<std::size_t>(call - frame.possible_calls.data())};
  }
  // A function may move its return address up into its caller's frame, and go on there.
  const bool keeps_moved_address =
      !is_return && link_ == no_slot && sp > frame.caller_sp && frame.has_truth() &&
      share_instance(jump, to) && !to.starts_function &&
      entry_return_address(no_slot, sp, machine) == frame.return_address;
  // A switch may resume at the very next instruction, of another activation.
  const bool is_not_taken = to.pc == jump.after() && !to.starts_function && !frame.is_adrift;
  if (keeps_moved_address || is_not_taken) {
    return {};
  }
  if (to.starts_function && to.is_chosen && !is_return && has_moved_return_address(sp, machine)) {
    return {TransferKind::moving_tail_call};
  }
  if (frame.has_truth() && frame.is_away()) {
    return while_away(jump, to, sp, machine);
  }
  const bool is_branch =
      share_instance(jump, to) && !is_return && !jump.acts_as_call && sp <= frame.caller_sp;
  if (is_branch) {
    return {};
  }
  return stays_in_frame(jump, to, sp, machine) ? within_frame(jump, to, sp, machine)
                                               : out_of_frame(to, sp, machine);
}

/// The frame has loaded a stack pointer that is none of its own. It goes on with that, unless the
/// transfer leads to a frame that we hold, or to code that it would not share its frame with.
[[gnu::noinline]] Transfer TransferClassifier::while_away(const Site& jump, const Site& to,
                                                          Address sp, Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_return = jump.flow == Flow::ret;
  if (frame.has_loaded_sp || is_return) {
    const Transfer transfer = out_of_frame(to, sp, machine);
    const bool is_own_code =
        share_instance(jump, to) || (jump.is_direct && (!to.starts_function || to.is_unpublished));
    if (transfer.kind != TransferKind::stack_switch || is_return || !is_own_code ||
        frame.is_adrift || is_parked_(to.pc, sp)) {
      return transfer;
    }
  }
  return within_frame(jump, to, sp, machine);
}

bool TransferClassifier::has_moved_return_address(Address sp, Machine& machine) const {
  const Activation& frame = stack_.top();
  const Address entry_sp = frame.caller_sp - pushed_;
  const auto holds_it = [&](Address slot) {
    return entry_return_address(no_slot, slot, machine) == frame.return_address;
  };
  if (link_ != no_slot || frame.kind != Truth::Kind::called || sp == entry_sp || !holds_it(sp)) {
    return false;
  }
  // Higher up may lie an outer call from the same place.
  const Activation& caller = stack_.at(stack_.depth() - 2);
  return sp > entry_sp ? !caller.is_away() && sp + pushed_ < caller.caller_sp : !holds_it(entry_sp);
}

bool TransferClassifier::stays_in_frame(const Site& jump, const Site& to, Address sp,
                                        Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_return = jump.flow == Flow::ret;
  if (!frame.has_truth()) {
    return !is_return && !frame.has_loaded_sp;
  }
  const Address entry_sp = frame.caller_sp - pushed_;
  if (sp >= entry_sp) {
    // A runtime may land in a handler with the callee's return address still on the stack.
    const bool lands = link_ == no_slot && frame.has_loaded_sp && !jump.is_direct &&
                       !to.starts_function && frame.call_site != nullptr &&
                       share_instance(*frame.call_site, to);
    return sp == entry_sp && !lands && keeps_return_address(jump, machine);
  }
  // A return to a depth at which the frame has been is a jump, made of `push` and `ret`.
  return !is_return || share_instance(jump, to) || (!frame.has_loaded_sp && frame.spans(sp));
}

/// With the stack as it was on entry, it is a tail call unless the return address is gone.
[[gnu::noinline]] bool TransferClassifier::keeps_return_address(const Site& jump,
                                                                Machine& machine) const {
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
    return is_somewhere && jump.flow != Flow::ret && !frame.has_loaded_sp && !is_outer_link;
  }
  const Provenance& provenance = frame.knowledge().provenance;
  const Slot holder = provenance.holder_of(return_address_column);
  return (holder != no_slot && is_it(machine.value(holder))) ||
         (!frame.has_loaded_sp &&
          std::ranges::any_of(provenance.homes(), [&](const Provenance::Home& home) {
            return home.origin == return_address_column && home.address >= lowest;
          }));
}

Transfer TransferClassifier::within_frame(const Site& jump, const Site& to, Address sp,
                                          Machine& machine) const {
  const Activation& frame = stack_.top();
  const bool is_at_entry_level = sp + pushed_ == frame.caller_sp;
  const bool may_be_call = to.starts_function && (is_at_entry_level || to.is_chosen);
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
  if (may_be_call && return_address && to.is_chosen) {
    return {TransferKind::possible_call, 0, *return_address};
  }
  return {TransferKind::jump};
}

std::size_t TransferClassifier::find_returning_frame(Address pc, Address sp) const {
  for (std::size_t depth = stack_.depth() - 1; depth > 0; --depth) {
    // A recursion has one return address at many depths; only the last may have popped arguments.
    if (returns_to(depth, pc, sp) && !is_exact_return(stack_.at(depth - 1), pc, sp)) {
      return depth;
    }
  }
  return 0;
}

/// The frame is then gone, and no other than its caller's can be meant.
bool TransferClassifier::has_popped_return_address(Address sp) const {
  const Activation& frame = stack_.top();
  if (link_ != no_slot || frame.kind != Truth::Kind::called || frame.caller_sp != sp ||
      frame.has_loaded_sp) {
    return false;
  }
  const Activation& caller = stack_.at(stack_.depth() - 2);
  return caller.has_truth() && !caller.is_away() && sp + pushed_ < caller.caller_sp;
}

[[gnu::noinline]] Transfer TransferClassifier::out_of_frame(const Site& to, Address sp,
                                                            Machine& machine) const {
  if (has_popped_return_address(sp)) {
    return {TransferKind::landing, stack_.depth() - 2};
  }
  if (const std::size_t depth = find_returning_frame(to.pc, sp)) {
    return {TransferKind::outer_return, depth};
  }
  const bool may_be_entry = to.starts_function || to.instance == nullptr;
  const std::optional<Address> link =
      may_be_entry ? entry_return_address(link_, sp, machine) : std::nullopt;
  Transfer transfer{TransferKind::stack_switch};
  // Arguments are pushed only where return addresses are. They then lie where a callee had been.
  bool may_have_pushed_more =
      link_ == no_slot && stack_.top().has_truth() && stack_.top().lowest_level <= sp;
  for (std::size_t depth = stack_.depth() - 1; depth > 0; --depth) {
    const Activation& frame = stack_.at(depth);
    const Activation& caller = stack_.at(depth - 1);
    if (!frame.has_truth()) {
      may_have_pushed_more = false;
      continue;
    }
    if (frame.kind == Truth::Kind::called && frame.caller_sp == sp + pushed_ &&
        frame.return_address == link) {
      return {TransferKind::outer_tail_call, depth};
    }
    const bool is_from_function =
        frame.call_site != nullptr && share_instance(*frame.call_site, to) && !to.starts_function;
    if (is_from_function &&
        (frame.caller_sp == sp + pushed_ || (may_have_pushed_more && sp < frame.caller_sp))) {
      return {TransferKind::landing, depth - 1};
    }
    may_have_pushed_more &= !is_from_function && !caller.is_away();

    // A caller that went to another stack made the call there, and has its own frame where it left.
    const Address bottom = caller.is_away() ? caller.departure : frame.caller_sp;
    // Anything above the level at which a frame has called or jumped is its data, perhaps another
    // stack.
    const bool is_at_level = sp <= caller.highest_level && sp < caller.caller_sp;
    const bool is_in_own_code =
        is_from_function && sp <= (caller.has_truth() ? caller.caller_sp : caller.highest_level);
    if (sp == frame.caller_sp || (sp >= bottom && (is_at_level || is_in_own_code))) {
      transfer = {TransferKind::landing, depth - 1};
    }
  }
  // A stack may lie in a live frame's data.
  const bool is_to_parked = transfer.kind == TransferKind::landing &&
                            sp != stack_.at(transfer.depth + 1).caller_sp && is_parked_(to.pc, sp);
  return is_to_parked ? Transfer{TransferKind::stack_switch} : transfer;
}

} // namespace jitrig
