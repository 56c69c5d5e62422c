// How a tracker finds its place again after a doze: a stretch that ran unseen.

#include "harness/oracle/calls/call_tracker.hpp"

#include <utility>

namespace jitrig {
namespace {

bool follows_call_to(const Abi& abi, Address return_address, Address callee,
                     const std::function<Instruction(Address)>& decode) {
  for (Address back = abi.instruction_alignment; back <= 8; back += abi.instruction_alignment) {
    const Instruction call = decode(return_address - back);
    if (call.flow == Flow::call && call.target == callee &&
        call.size_with_delay_slot(abi) == back) {
      return true;
    }
  }
  return false;
}

} // namespace

void CallTracker::lose_sight(const Site* last, Machine& machine) {
  stack_.at(0).is_first &= stack_.depth() > 1;
  // Any of these may return unseen, and leave its slots to other frames.
  for (std::size_t depth = stack_.depth() - 1; !stack_.at(depth).caller_checked; --depth) {
    stack_.at(depth).caller_checked = true;
  }
  if (is_located_) {
    is_located_ = false;
    depth_at_doze_ = stack_.depth();
    instance_at_doze_ = last != nullptr ? last->instance : nullptr;
    sp_at_doze_ = machine.value(sp_);
  }
}

void CallTracker::locate(Site& site, Machine& machine,
                         const std::function<Instruction(Address)>& decode) {
  const Address sp = machine.value(sp_);
  if (const std::size_t depth = classifier_.find_returning_frame(site.pc, sp)) {
    return_past(depth, machine);
  } else if (site.starts_function) {
    locate_at_entry(site, sp, machine, decode);
    is_located_ = true;
  } else if (depth_at_doze_ == stack_.depth() && site.instance != nullptr &&
             site.instance == instance_at_doze_ && sp == sp_at_doze_) {
    // A loop ran unseen, and has now taken a new path.
    revise_top(Revision::Kind::registers_lost);
    stack_.top().knowledge().signed_known = false;
    is_located_ = true;
  }
  if (!is_located_ && site.is_chosen) {
    is_located_ = rejoin_frame(site, sp);
  }
}

void CallTracker::locate_at_entry(Site& site, Address sp, Machine& machine,
                                  const std::function<Instruction(Address)>& decode) {
  const Address caller_sp = sp + pushed_;
  const Address return_address = classifier_.entry_return_address(link_, sp, machine).value_or(0);
  // The callee that ran unseen may have ended in a tail call.
  if (Activation& top = stack_.top();
      top.has_truth() && top.call_site != nullptr && top.caller_sp == caller_sp &&
      top.return_address == return_address && !top.ran_chosen_code) {
    revise_top(Revision::Kind::registers_lost);
    start_tail_call(site, machine);
    top.knowledge().is_signed = false;
    return;
  }
  const auto is_gone = [&](const Activation& frame) {
    return !frame.has_truth() || frame.caller_sp < caller_sp ||
           (frame.caller_sp == caller_sp && frame.ran_chosen_code);
  };
  while (stack_.depth() > 1 && is_gone(stack_.top())) {
    abandon_above(stack_.depth() - 2);
  }
  const bool was_called = follows_call_to(abi_, return_address, site.pc, decode);
  Activation& frame = enter(was_called ? Activation::Kind::called : Activation::Kind::assumed, site,
                            link_, return_address, sp, machine);
  frame.caller_checked = frame.after_doze = true;
}

/// After an unseen non-local exit, finds the activation that it landed in.
bool CallTracker::rejoin_frame(const Site& site, Address sp) {
  for (std::size_t depth = stack_.depth() - 1; depth > 0 && stack_.at(depth).caller_sp <= sp;
       --depth) {
    const Activation& callee = stack_.at(depth);
    if (callee.call_site != nullptr && callee.call_site->instance == site.instance &&
        callee.caller_sp == sp) {
      abandon_above(depth - 1);
      revise_top(Revision::Kind::registers_lost);
      return true;
    }
  }
  return false;
}

} // namespace jitrig
