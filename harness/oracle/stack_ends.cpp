// The two places where a walk comes to a frame that made no call: a stack's end, and the stub to
// which a signal's handler returns.

#include "harness/oracle/inspector.hpp"

#include <algorithm>
#include <fmt/core.h>
#include <mutex>

namespace jitrig {
namespace {

/// Whether a real call could have left this return address.
bool follows_a_call(Oracle& oracle, Address return_address, Memory& memory) {
  const Abi& abi = oracle.abi;
  for (Address back = abi.link_register ? 2 : 1; back <= 8; back += abi.link_register ? 2 : 1) {
    const Instruction call = oracle.sites.decode(return_address - back, memory);
    if (call.flow == Flow::call && call.size_with_delay_slot(abi) == back) {
      return true;
    }
  }
  return false;
}

bool is_known_restorer(const Abi& abi, Address address, Memory& memory) {
  return std::ranges::any_of(target_of(abi).kernel.known_restorers, [&](const Bytes& code) {
    return read_readable(memory, {address, address + code.size()}) == code;
  });
}

} // namespace

/// Nothing where every reader's walk stops. Otherwise it gives the caller, with the address at
/// which that resumes, and the readers that go on to it.
std::optional<Recovered> Inspector::recover_caller(const Site& call, const RegisterSet& registers,
                                                   Readers& readers, Machine& machine) {
  const FoundRow* found = call.function != nullptr ? &find_rows(abi_, oracle_.options.unwinder,
                                                                call, View::from_callee, machine)
                                                   : nullptr;
  for (; found != nullptr; found = found->other.get()) {
    // Only a table says where a stack ends. A walk of the chain stops where it cannot read.
    if (!found->row || found->row->row().follows_chain ||
        oracle_.options.unwinder.kind != UnwinderKind::cfi) {
      continue;
    }
    Recovered caller;
    found->row->evaluate(registers, call.pc, machine, caller);
    const bool is_unchanged =
        found->row->return_holder() != no_slot && !registers.has(found->row->return_holder());
    const std::optional<Address> stored = caller.values.get(return_address_column);
    if (is_unchanged || stored.value_or(0) != 0) {
      for_each_slot(registers.known & ~caller.values.known & ~found->row->ruled(),
                    [&](Slot slot) { caller.values.set(slot, registers.values[slot]); });
      // With no rule for the link register, a reader finds the call's own return address there.
      caller.values.set(return_address_column,
                        is_unchanged ? call.after() : found->row->resume_address(*stored));
      readers = found->readers;
      return caller;
    }
  }
  return std::nullopt;
}

void Inspector::check_stack_end(std::size_t depth, Machine& machine) {
  CallStack& stack = tracker_.stack();
  const Activation& frame = stack.at(depth);
  const bool is_started = frame.kind == Activation::Kind::started;
  // A fiber's first function is looked at from its first call, since its rows may end the walk.
  const Activation* callee = !is_started                 ? &frame
                             : depth + 1 < stack.depth() ? &stack.at(depth + 1)
                                                         : nullptr;
  if (callee == nullptr) {
    stack.at(depth).caller_checked = false;
    return;
  }
  Site* call = callee->call_site;
  if (call == nullptr || call->has_been_walked.exchange(true, std::memory_order_relaxed)) {
    return;
  }
  const std::lock_guard lock(oracle_);
  Readers readers = 0;
  std::optional<Recovered> caller = recover_caller(*call, callee->entry.unpack(), readers, machine);
  if (caller && is_started) {
    // Any other caller than the one that it was given is a fault of its rows, and is found as that.
    const Address given = frame.return_address;
    if (caller->values.values[return_address_column] != given ||
        follows_a_call(oracle_, given, machine)) {
      return;
    }
    const bool is_stub = oracle_.code.unit_at(abi_.without_mode(given)) != nullptr ||
                         oracle_.files.file_at(given) != nullptr;
    if (is_stub && abi_.without_mode(given) != abi_.without_mode(frame.entry_site->pc)) {
      call = &oracle_.sites.before(given);
      caller = recover_caller(*call, RegisterSet(caller->values), readers, machine);
    }
  }
  if (!caller) {
    return;
  }
  const Address next = caller->values.values[return_address_column];
  if (!oracle_.parked.returns_to(next, caller->values.values[sp_])) {
    report("endless-stack", call->function,
           fmt::format("it is the first frame of its stack, but its rows lead on {}",
                       next == call->after() ? "to itself, so that a walk loops"
                                             : "to a caller that it does not have"),
           readers);
  }
}

void Inspector::check_signal_stub(std::size_t depth, Machine& machine) {
  const Activation& handler = tracker_.stack().at(depth);
  Activation& signal = tracker_.stack().at(depth - 1);
  const std::lock_guard lock(oracle_);
  Site& view = oracle_.sites.before(handler.return_address);
  if (view.has_been_walked.exchange(true) || oracle_.options.unwinder.kind != UnwinderKind::cfi) {
    return;
  }
  const Address address = abi_.without_mode(handler.return_address);
  const RunningFunction* stub = oracle_.sites.function_at(address);
  const RegisterSet registers = handler.entry.unpack();
  bool has_row = false;
  for (const FoundRow* found =
           view.function != nullptr
               ? &find_rows(abi_, oracle_.options.unwinder, view, View::from_callee, machine)
               : nullptr;
       found != nullptr; found = found->other.get()) {
    if (!found->row || found->row->row().follows_chain) {
      continue;
    }
    has_row = true;
    const Fde* fde = view.function->unit->object.cfi().find(address - 1);
    const Subject subject{view.pc, View::from_callee,  false,  view.function->preserved, registers,
                          signal,  signal.knowledge(), machine};
    const bool is_wrong = notebook_.judge().compare(subject, found->row.get()) != 0;
    if (is_wrong && fde != nullptr && !fde->range.contains(address)) {
      report("signal-stub", stub,
             fmt::format("a handler's caller is looked up one byte before this stub, where the "
                         "rows are those of {}; the stub's FDE must start earlier",
                         view.function->name),
             found->readers);
    } else if (is_wrong) {
      report("signal-stub", stub,
             "the row one byte before this stub, by which a handler's caller is found, does not "
             "give the interrupted state",
             found->readers);
    } else if (fde != nullptr && !found->row->row().signal_frame) {
      report("signal-stub", stub,
             "its CIE lacks the augmentation S, so the interrupted function is looked up one byte "
             "too early",
             found->readers);
    }
  }
  if (!has_row && stub != nullptr && !stub->unit->has_only_names() &&
      !is_known_restorer(abi_, address, machine)) {
    report("signal-stub", stub,
           "no row covers the byte before this stub, and its instructions are not those that "
           "unwinders know, so a walk from a handler stops here",
           readers_of(stub->unit->origin));
  }
}

} // namespace jitrig
