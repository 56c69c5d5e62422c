#include "harness/oracle/stepper.hpp"

#include <utility>

namespace jitrig {
namespace {

constexpr std::string_view entered_unseen = "it was entered unseen, so its caller is not known";

} // namespace

const Site& Stepper::observe(Machine& machine, Address pc) {
  Site& site = oracle_.sites.after(previous_, pc, machine);
  previous_ = &site;
  bool is_counted = false;
  if (delay_slot_ == &site && !is_signalled_) {
    delay_slot_ = nullptr;
    is_counted = is_delay_slot_counted_;
  } else if (transfer_ != nullptr || !tracker_.is_located() || is_signalled_) {
    arrive(site, machine);
  }
  if (site.starts_function) {
    oracle_.guard_table(*site.instance, machine);
  }
  const bool is_due = !is_counted && visit(site, machine);
  if (!tracker_.is_located()) {
    if (site.is_chosen) {
      scribe_.note_unchecked(site, entered_unseen, machine);
    }
    return site;
  }
  tracker_.follow_stack_pointer(machine);
  if (is_due && tracker_.stack().top().has_truth()) {
    check_instruction(site, machine.registers(inputs(site, machine)), machine);
    note_chosen_code(site, machine);
    if (site.instance->uses_vectors) {
      inspect_vectors(site, View::interrupted, machine);
    }
  } else if (is_due) {
    note_missing_truth(site, machine);
  }
  execute(site, machine);
  return site;
}

SlotMask Stepper::inputs(Site& site, Memory& memory) {
  return site.instance->is_observed ? all_slots : notebook_.inputs(site, memory) | slot_bit(sp_);
}

void Stepper::arrive(Site& site, Machine& machine) {
  if (is_signalled_) {
    arrive_after_signal(site, machine);
  } else if (tracker_.is_located()) {
    Site& transfer = *std::exchange(transfer_, nullptr);
    const bool is_taken = site.pc != transfer.after();
    if (const Site* unseen = std::exchange(delay_slot_, nullptr);
        unseen != nullptr && (transfer.delay_slot == DelaySlot::always || is_taken)) {
      apply_effects(*unseen, at_branch_, false);
      if (unseen->loads_stack_pointer) {
        MachineAt before(machine, at_branch_);
        tracker_.note_stack_load(unseen->body().instruction, before);
      }
    }
    predicated_until_ = is_taken ? 0 : predicated_until_;
    tracker_.follow(transfer, site, machine.value(sp_), machine);
  }
  if (!tracker_.is_located()) {
    locate(site, machine);
  }
}

void Stepper::locate(Site& site, Machine& machine) {
  tracker_.locate(site, machine, [&](Address pc) { return oracle_.sites.decode(pc, machine); });
}

[[gnu::always_inline]] inline void Stepper::execute(Site& site, Machine& machine) {
  const SiteBody& body = site.body();
  const Instruction& instruction = body.instruction;
  Provenance& provenance = tracker_.stack().top().knowledge().provenance;
  const bool is_predicated = site.pc < predicated_until_;
  if (body.is_plain && !is_predicated && (body.copied & provenance.holders()) == 0 &&
      !(site.is_chosen && body.moves_data) && transfer_ == nullptr) {
    provenance.overwrite(body.computed, body.loaded);
    if (body.moves_data) {
      provenance.trust_stores_of(0);
    }
  } else {
    const RegisterSet& before =
        machine.registers(provenance.needs(instruction, site.is_chosen) | slot_bit(sp_));
    const bool is_annulled_at_times =
        transfer_ != nullptr && transfer_->delay_slot == DelaySlot::if_taken;
    apply_effects(site, before, instruction.conditional || is_predicated || is_annulled_at_times);
    if (site.loads_stack_pointer) {
      tracker_.note_stack_load(instruction, machine);
    }
    if (instruction.predicates != 0) {
      // The longest that the block can be, since an engine need not show what it skips.
      predicated_until_ = site.end() + Address{4} * instruction.predicates;
    }
  }
  if ((site.flow != Flow::next || site.ends_generated_function) && transfer_ == nullptr) {
    transfer_ = &site;
    if (site.delay_slot == DelaySlot::always || site.delay_slot == DelaySlot::if_taken) {
      look_into_delay_slot(site, machine);
    }
  }
}

void Stepper::look_into_delay_slot(const Site& branch, Machine& machine) {
  // QEMU runs a MIPS branch and its slot as one step. So the slot is checked now, while the state
  // is what it would see, and the registers are kept for its effects.
  Site& slot = oracle_.sites.at(branch.end(), machine);
  delay_slot_ = &slot;
  Activation& frame = tracker_.stack().top();
  // No one row can suit both a stop in a call's slot and the callee, which looks up the same
  // address. The callee's view is the one that exceptions need.
  const bool is_of_call = branch.flow == Flow::call;
  const bool checks_now = slot.is_chosen && frame.has_truth() && !is_of_call &&
                          branch.delay_slot == DelaySlot::always &&
                          branch.body().instruction.effects.empty();
  const SlotMask needed =
      frame.knowledge().provenance.needs(slot.body().instruction, slot.is_chosen) | slot_bit(sp_) |
      (checks_now ? inputs(slot, machine) : 0) | (slot.loads_stack_pointer ? all_slots : 0);
  at_branch_.known = machine.copy_registers(needed, at_branch_.values);
  is_delay_slot_counted_ = is_of_call || checks_now;
  const bool is_due = is_delay_slot_counted_ && visit(slot, machine);
  if (is_due && checks_now) {
    check_instruction(slot, at_branch_, machine);
    note_chosen_code(slot, machine);
  }
}

void Stepper::lose_sight(Machine& machine) {
  tracker_.lose_sight(previous_, machine);
  transfer_ = delay_slot_ = nullptr;
}

void Stepper::signal(Machine& machine) {
  const Address pc = machine.pc();
  if (is_signalled_) {
    // A second signal, before the first one's handler has run an instruction.
    arrive(oracle_.sites.at(pc, machine), machine);
  } else if (tracker_.is_located() && previous_ != nullptr && previous_->pc == pc) {
    // Its effects were applied in advance, and will be again when it is resumed.
    Knowledge& known = tracker_.stack().top().knowledge();
    known.provenance.give_up();
    known.signed_known &= !previous_->body().instruction.toggles_signature;
    transfer_ = delay_slot_ = nullptr;
  } else if (delay_slot_ != nullptr && delay_slot_->pc == pc) {
    lose_sight(machine);
  } else if (tracker_.is_located() && transfer_ != nullptr) {
    arrive(oracle_.sites.at(pc, machine), machine);
  }
  is_signalled_ = true;
  interrupted_pc_ = pc;
  interrupted_ = machine.registers(all_slots);
}

void Stepper::arrive_after_signal(Site& site, Machine& machine) {
  is_signalled_ = false;
  if (machine.value(sp_) == interrupted_.values[sp_]) {
    return; // It had no handler.
  }
  enter_handler(interrupted_pc_, interrupted_, site, machine);
  predicated_until_ = 0;
  if (site.is_chosen && !tracker_.stack().top().has_truth()) {
    scribe_.note_unchecked(site, entered_unseen, machine);
  }
}

std::optional<Address> Stepper::next_return_to_chosen_code() const {
  const CallStack& stack = tracker_.stack();
  for (std::size_t depth = stack.depth() - 1; depth > 0; --depth) {
    const Activation& frame = stack.at(depth);
    const bool is_wanted = frame.kind == Activation::Kind::interrupted
                               ? stack.at(depth - 1).ran_chosen_code
                               : frame.call_site != nullptr && frame.call_site->is_chosen;
    // An activation's return also settles what it showed.
    if (is_wanted || (frame.has_truth() && frame.ran_chosen_code)) {
      return abi_.without_mode(frame.return_address);
    }
  }
  return std::nullopt;
}

} // namespace jitrig
