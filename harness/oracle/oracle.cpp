#include "harness/oracle/oracle.hpp"

#include "harness/oracle/coverage.hpp"
#include "harness/oracle/diagnosis.hpp"
#include "harness/support/text.hpp"

#include <algorithm>

namespace jitrig {

Oracle::Oracle(const Target& target, CodeMap& code, OracleOptions options)
    : abi_(target.abi), code_(code),
      visit_limit_(options.visit_limit != 0 ? options.visit_limit : ~std::uint64_t{0}),
      sites_(target, code, options.selection), checker_(abi_, code),
      advisor_(std::make_unique<Advisor>(abi_, options.advice)),
      sp_(abi_.slot_of(abi_.stack_pointer)),
      link_(abi_.link_register ? abi_.slot_of(*abi_.link_register) : no_slot),
      callee_saved_(abi_.callee_saved_slots() | options.selection.further_preserved),
      carried_(carried_slots(abi_) | callee_saved_), thread_(&threads_[0]) {
  checker_.on_sighting = std::move(options.on_sighting);
  checker_.advisor = options.advice.suggest ? advisor_.get() : nullptr;
  code.on_change = [this](AddressRange range) { sites_.invalidate(range, true); };
}

Oracle::~Oracle() { code_.on_change = nullptr; }

const Site& Oracle::observe(Machine& machine, Address pc) {
  Thread& thread = *thread_;
  Site& site = sites_.after(thread.previous, pc, machine);
  thread.previous = &site;
  ++site.visits;
  bool is_checked_already = false;
  if (thread.delay_slot == &site && !thread.is_signalled) {
    thread.delay_slot = nullptr;
    is_checked_already = thread.delay_slot_checked;
    if (is_checked_already) {
      --site.visits;
    }
  } else if (thread.transfer != nullptr || !thread.located || thread.is_signalled) {
    arrive(site, machine);
    if (!thread.located && site.under_test) {
      thread.located = rejoin_frame(site, stack_pointer(machine));
    }
    if (!thread.located) {
      if (site.under_test) {
        site.function->unchecked.insert("it was entered unseen, so its caller is not known");
      }
      return site;
    }
  }
  if (site.under_test && !is_checked_already && site.visits <= visit_limit_) {
    if (thread.stack.top().has_truth()) {
      check_instruction(site, machine.registers(checker_.inputs(site, machine) | slot_bit(sp_)),
                        machine);
    } else if (site.visits == 1) {
      site.function->unchecked.insert(
          thread.stack.depth() == 1
              ? "it is the outermost frame, so there is no caller to compare"
              : "it ran after a switch of stacks, so its caller is not known");
    }
  }
  execute(site, machine);
  return site;
}

[[gnu::always_inline]] inline void
Oracle::check_instruction(Site& site, const RegisterSet& registers, Machine& machine) {
  Activation& frame = thread_->stack.top();
  if (checker_.check(site, View::interrupted, registers, frame, machine)) {
    ++frame.checks;
    ++instructions_checked_;
  }
  if (!frame.ran_tested_code) {
    frame.ran_tested_code = true;
    check_outer_frames(machine);
  }
}

void Oracle::check_call_site(std::size_t callee_index, Machine& machine) {
  Activation& callee = thread_->stack.at(callee_index);
  Activation& caller = thread_->stack.at(callee_index - 1);
  Site* call = callee.call_site;
  if (call == nullptr || call->function == nullptr || !caller.has_truth() ||
      (call->under_test && call->visits > visit_limit_)) {
    return;
  }
  // Where the tables hold at call sites only, these are the instructions that count.
  if (checker_.check(*call, View::from_callee, callee.entry, caller, machine) && call->under_test &&
      !callee.caller_checked && call->views[0].unknowable) {
    ++caller.checks;
    ++instructions_checked_;
  }
}

void Oracle::check_outer_frames(Machine& machine) {
  CallStack& stack = thread_->stack;
  for (std::size_t index = stack.depth() - 1; index > 0 && !stack.at(index).caller_checked;
       --index) {
    check_call_site(index, machine);
    stack.at(index).caller_checked = true;
  }
}

void Oracle::apply_effects(const Site& site, const RegisterSet& before, bool maybe) {
  Activation& frame = thread_->stack.top();
  frame.provenance.apply(abi_, site.instruction, before, maybe, site.under_test);
  frame.is_signed ^= site.instruction.toggles_signature;
  if (site.loads_stack_pointer) {
    frame.sp_before_switch = before.values[sp_];
  }
}

[[gnu::always_inline]] inline void Oracle::execute(Site& site, Machine& machine) {
  Thread& thread = *thread_;
  const Instruction& instruction = site.instruction;
  Provenance& provenance = thread.stack.top().provenance;
  const bool is_predicated = site.pc < thread.predicated_until;
  if (site.is_plain && !is_predicated && (site.copied & provenance.holders()) == 0 &&
      !(site.under_test && site.moves_data) && thread.transfer == nullptr) {
    provenance.overwrite(site.computed, site.loaded);
  } else {
    const SlotMask needed = provenance.needs(instruction, site.under_test) | slot_bit(sp_);
    const bool is_annulled_at_times =
        thread.transfer != nullptr &&
        thread.transfer->instruction.delay_slot == DelaySlot::if_taken;
    apply_effects(site, machine.registers(needed),
                  instruction.conditional || is_predicated || is_annulled_at_times);
    if (instruction.predicates != 0) {
      // The longest that the block can be, since an engine need not show what it skips.
      thread.predicated_until = site.end() + Address{4} * instruction.predicates;
    }
  }
  if (instruction.flow != Flow::next && thread.transfer == nullptr) {
    thread.transfer = &site;
    if (instruction.delay_slot == DelaySlot::always ||
        instruction.delay_slot == DelaySlot::if_taken) {
      look_into_delay_slot(site, machine);
    }
  }
}

void Oracle::look_into_delay_slot(Site& branch, Machine& machine) {
  // QEMU runs a MIPS branch and its slot as one step. So the slot is checked now, while the state
  // is what it would see, and the registers are kept for its effects.
  Thread& thread = *thread_;
  Site& slot = sites_.at(branch.end(), machine);
  thread.delay_slot = &slot;
  // No one row can suit both a stop in a call's slot and the callee, which looks up the same
  // address. The callee's view is the one that exceptions need.
  thread.delay_slot_checked = branch.instruction.flow == Flow::call;
  const bool check_now =
      slot.under_test && thread.stack.top().has_truth() && !thread.delay_slot_checked &&
      branch.instruction.delay_slot == DelaySlot::always && branch.instruction.effects.empty();
  SlotMask needed =
      thread.stack.top().provenance.needs(slot.instruction, slot.under_test) | slot_bit(sp_);
  needed |= check_now ? checker_.inputs(slot, machine) : 0;
  const RegisterSet& registers = machine.registers(needed);
  thread.at_branch.known = 0;
  for_each_slot(needed & registers.known,
                [&](Slot read) { thread.at_branch.set(read, registers.values[read]); });
  thread.delay_slot_checked |= check_now;
  if (thread.delay_slot_checked && ++slot.visits <= visit_limit_ && check_now) {
    check_instruction(slot, thread.at_branch, machine);
  }
}

void Oracle::withdraw(Activation& frame, std::size_t first_change, const char* reason) {
  for (std::size_t index = first_change; index < frame.changes.size(); ++index) {
    const Activation::Change& change = frame.changes[index];
    Evidence& evidence = *change.evidence;
    evidence.checked = false;
    evidence.recorded &= ~slot_bit(change.column);
    evidence.warned &= ~slot_bit(change.column);
    std::erase_if(evidence.mismatches,
                  [&](const Mismatch& mismatch) { return mismatch.column == change.column; });
    if (change.function->under_test) {
      change.function->unchecked.insert(reason);
    }
  }
  frame.changes.resize(std::min(first_change, frame.changes.size()));
}

void Oracle::settle_registers(Activation& frame, Machine& machine) {
  const RegisterSet& now = machine.registers(callee_saved_);
  SlotMask changed = 0;
  for_each_slot(callee_saved_ & now.known & frame.entry.known, [&](Slot slot) {
    changed |=
        ((now.values[slot] ^ frame.entry.values[slot]) & abi_.registers[slot].preserved_bits) != 0
            ? slot_bit(slot)
            : 0;
  });
  for (const Activation::Change& change : frame.changes) {
    for (Mismatch& mismatch : change.evidence->mismatches) {
      if (mismatch.column == change.column && mismatch.kind == Mismatch::Kind::lost) {
        // A value that came back was somewhere after all.
        if ((changed & slot_bit(mismatch.column)) == 0) {
          mismatch.kind = Mismatch::Kind::wrong;
        } else if (now.values[mismatch.column] != frame.return_address) {
          // Otherwise it is a thunk that exists to return the pc in that register.
          mismatch.kind = Mismatch::Kind::not_preserved;
        }
      }
    }
  }
  Activation& caller = thread_->stack.at(thread_->stack.depth() - 2);
  for_each_slot(changed, [&](Slot slot) {
    const auto is_its_home = [&](const Provenance::Home& home) { return home.origin == slot; };
    caller.waived |=
        std::ranges::any_of(caller.provenance.homes(), is_its_home) ? 0 : slot_bit(slot);
  });
  caller.provenance.overwrite(changed, 0);
}

void Oracle::lose_sight(Machine& machine) {
  Thread& thread = *thread_;
  // Any of these may return unseen, and leave its slots to other frames.
  for (std::size_t index = thread.stack.depth() - 1; !thread.stack.at(index).caller_checked;
       --index) {
    thread.stack.at(index).caller_checked = true;
  }
  if (thread.located) {
    thread.depth_at_gap = thread.stack.depth();
    thread.function_at_gap = thread.previous != nullptr ? thread.previous->function : nullptr;
    thread.sp_at_gap = stack_pointer(machine);
  }
  thread.located = false;
  thread.transfer = thread.delay_slot = nullptr;
}

std::optional<Address> Oracle::next_return_to_tested_code() const {
  const CallStack& stack = thread_->stack;
  for (std::size_t index = stack.depth() - 1; index > 0; --index) {
    const Activation& frame = stack.at(index);
    const bool is_wanted = frame.kind == Activation::Kind::interrupted
                               ? stack.at(index - 1).ran_tested_code
                               : frame.call_site != nullptr && frame.call_site->under_test;
    // An activation's return also settles what it showed.
    if (is_wanted || (frame.has_truth() && frame.ran_tested_code)) {
      return abi_.without_mode(frame.return_address);
    }
  }
  return std::nullopt;
}

std::vector<TrueCaller> Oracle::true_callers() const {
  std::vector<TrueCaller> callers;
  const CallStack& stack = thread_->stack;
  for (std::size_t index = stack.depth() - 1; thread_->located && stack.at(index).has_truth();
       --index) {
    const Activation& frame = stack.at(index);
    callers.push_back({frame.return_address, frame.caller_sp, frame.entry,
                       frame.kind == Activation::Kind::interrupted});
  }
  return callers;
}

bool Oracle::is_signal_trampoline(Address address) const {
  const auto after = signal_trampolines_.upper_bound(address);
  return after != signal_trampolines_.begin() && address - *std::prev(after) < max_instruction_size;
}

bool Oracle::is_wrong_at(const FrameAddress& pc) const {
  const bool is_interrupted = std::holds_alternative<InterruptedPc>(pc);
  for (Address back = 0; back <= (is_interrupted ? 0 : max_instruction_size); ++back) {
    const Site* site = sites_.find(address_of(pc) - back);
    if (site == nullptr || (!is_interrupted && address_after(*site) != address_of(pc))) {
      continue;
    }
    const Evidence* evidence = site->views[is_interrupted ? 0 : 1].evidence;
    if (evidence != nullptr && std::ranges::any_of(evidence->mismatches, is_table_fault)) {
      return true;
    }
  }
  return false;
}

void Oracle::finish() {
  for (auto& [id, thread] : threads_) {
    thread_ = &thread;
    while (thread.stack.depth() > 1) {
      abandon_top();
    }
  }
}

void Oracle::report(Result& result) const {
  result.instructions_checked += instructions_checked_;
  for (const FunctionRecord& function : functions()) {
    std::ranges::move(diagnose(abi_, sites_.decoder(), function, code_.options().kind),
                      std::back_inserter(result.findings));
    if (function.under_test) {
      result.functions.push_back(report_coverage(abi_, sites_.decoder(), function));
      advisor_->advise(function, code_.options().kind, result);
    }
  }
  std::ranges::move(describe_unchecked(abi_, functions()), std::back_inserter(result.unchecked));
  if (checker_.unreadable() != 0) {
    result.unchecked.push_back("the engine cannot read " +
                               name_registers(abi_, checker_.unreadable()) +
                               ", so rules for them are not checked");
  }
}

} // namespace jitrig
