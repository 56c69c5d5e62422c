#include "harness/oracle/checks/stack_ends.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "targets/target.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

bool is_known_restorer(const Abi& abi, Address address, Memory& memory) {
  return std::ranges::any_of(target_of(abi).kernel.known_restorers, [&](const Bytes& code) {
    return read_readable(memory, {address, address + code.size()}) == code;
  });
}

} // namespace

/// Whether a real call could have left this return address.
bool StackEnds::follows_a_call(Address return_address, Memory& memory) const {
  const Address step = abi_.link_register ? 2 : 1;
  for (Address back = step; back <= 8; back += step) {
    const Instruction call = sites_.decode(return_address - back, memory);
    if (call.flow == Flow::call && call.size_with_delay_slot(abi_) == back) {
      return true;
    }
  }
  return false;
}

/// Nothing where every reader's walk stops.
std::optional<StackEnds::Onward> StackEnds::walk_on(const Site& call, const RegisterSet& registers,
                                                    Machine& machine) {
  // Only a table says where a stack ends. A walk of the chain stops where it cannot read.
  for (const FoundRow* found = rows_.find(call, View::from_callee, machine);
       found != nullptr && rows_.kind() == UnwinderKind::cfi; found = found->other.get()) {
    if (!found->row) {
      continue;
    }
    Recovered recovered;
    found->row->evaluate(registers, call.pc, machine, recovered);
    RegisterSet caller = recovered.values;
    const bool is_unchanged =
        found->row->return_holder() != no_slot && !registers.has(found->row->return_holder());
    const std::optional<Address> stored = caller.get(return_address_column);
    if (is_unchanged || stored.value_or(0) != 0) {
      for_each_slot(registers.known & ~caller.known & ~found->row->ruled(),
                    [&](Slot slot) { caller.set(slot, registers.values[slot]); });
      // With no rule for the link register, a reader finds the call's own return address there.
      caller.set(return_address_column,
                 is_unchanged ? call.after() : found->row->resume_address(*stored));
      return Onward{caller, found->readers};
    }
  }
  return std::nullopt;
}

void StackEnds::check_first_frame(const Activation& callee, const Activation* started,
                                  Machine& machine) {
  const Site* call = callee.call_site;
  std::optional<Onward> onward = walk_on(*call, callee.entry.unpack(), machine);
  if (onward && started != nullptr) {
    // Any other caller than the one that it was given is a fault of its rows, and is found as that.
    const Address given = started->return_address;
    if (onward->caller.values[return_address_column] != given || follows_a_call(given, machine)) {
      return;
    }
    const Address address = abi_.without_mode(given);
    const bool is_stub =
        sites_.instances().at(address) != nullptr || files_.file_at(given) != nullptr;
    if (is_stub && address != abi_.without_mode(started->entry_site->pc)) {
      call = &sites_.before(given);
      onward = walk_on(*call, RegisterSet(onward->caller), machine);
    }
  }
  if (!onward) {
    return;
  }
  const Address next = onward->caller.values[return_address_column];
  if (!parked_.has_caller(next, onward->caller.values[abi_.slot_of(abi_.stack_pointer)])) {
    scribe_.report("endless-stack", call->instance,
                   fmt::format("it is the first frame of its stack, but its rows lead on {}",
                               next == call->after() ? "to itself, so that a walk loops"
                                                     : "to a caller that it does not have"),
                   onward->readers);
  }
}

void StackEnds::check_signal_stub(const Activation& handler, Activation& signal, Machine& machine) {
  Site& view = sites_.before(handler.return_address);
  if (view.has_been_walked || rows_.kind() != UnwinderKind::cfi) {
    return;
  }
  view.has_been_walked = true;
  const Address address = abi_.without_mode(handler.return_address);
  const Instance* stub = sites_.instances().at(address);
  const RegisterSet registers = handler.entry.unpack();
  bool has_row = false;
  for (const FoundRow* found = rows_.find(view, View::from_callee, machine); found != nullptr;
       found = found->other.get()) {
    if (!found->row) {
      continue;
    }
    has_row = true;
    const Fde* fde = view.instance->unit->object.cfi().find(address - 1);
    const Subject subject{view.pc, View::from_callee,  false,  view.instance->preserved, registers,
                          signal,  signal.knowledge(), machine};
    const bool is_wrong = judge_.compare(subject, found->row.get()) != 0;
    if (is_wrong && fde != nullptr && !fde->range.contains(address)) {
      scribe_.report(
          "signal-stub", stub,
          fmt::format("a handler's caller is looked up one byte before this stub, where the "
                      "rows are those of {}; the stub's FDE must start earlier",
                      view.instance->name),
          found->readers);
    } else if (is_wrong) {
      scribe_.report(
          "signal-stub", stub,
          "the row one byte before this stub, by which a handler's caller is found, does not "
          "give the interrupted state",
          found->readers);
    } else if (fde != nullptr && !found->row->row().signal_frame) {
      scribe_.report(
          "signal-stub", stub,
          "its CIE lacks the augmentation S, so the interrupted function is looked up one byte "
          "too early",
          found->readers);
    }
  }
  if (!has_row && stub != nullptr && !stub->is_unpublished() &&
      !is_known_restorer(abi_, address, machine)) {
    scribe_.report(
        "signal-stub", stub,
        "no row covers the byte before this stub, and its instructions are not those that "
        "unwinders know, so a walk from a handler stops here",
        readers_of(stub->unit->origin));
  }
}

} // namespace jitrig
