#include "harness/oracle/judge/judge.hpp"

#include <stdexcept>

namespace jitrig {

Judge::Judge(const Abi& abi)
    : abi_(abi), due_if_ruled_(slot_bit(abi.slot_of(abi.restored_if_ruled))),
      sp_(abi.slot_of(abi.stack_pointer)) {
  if (abi.registers.size() > cfa_column) {
    throw std::logic_error(abi.name + " lists more registers than the oracle has columns for");
  }
  for (std::size_t slot = 0; slot < abi.registers.size(); ++slot) {
    preserved_bits_[slot] =
        abi.registers[slot].preserved_bits & low_bits(abi.registers[slot].size * 8U);
  }
}

Address Judge::lowest_safe_address(const Subject& subject) const {
  // The red zone is the callee's to use.
  const Address red_zone = subject.view == View::interrupted ? abi_.red_zone : 0;
  return subject.registers.values[sp_] + static_cast<Address>(abi_.stack_bias) - red_zone;
}

bool Judge::is_return_address_right(const Subject& subject, const PreparedRow& row,
                                    std::uint64_t stored, const Place& place) const {
  const Truth& frame = subject.frame;
  // An interrupted pc is stored without its mode bit.
  const Address ignored = frame.kind == Truth::Kind::interrupted ? abi_.mode_mask : 0;
  const bool is_equal = ((row.resume_address(stored) ^ frame.return_address) & ~ignored) == 0;
  const Row& said = row.row();
  const Knowledge& known = subject.known;
  if (said.follows_chain || !is_equal) {
    return is_equal;
  }
  return !(said.signal_frame && frame.kind == Truth::Kind::called) &&
         (!known.signed_known || (known.is_signed == said.return_address_signed &&
                                  said.authentication.value_or(known.signing) == known.signing)) &&
         !(subject.is_chosen && known.provenance.refutes(return_address_column, place));
}

bool Judge::passes_through_own_links(const Subject& subject, const PreparedRow& chain) const {
  const Truth& frame = subject.frame;
  const Slot head = static_cast<Slot>(std::countr_zero(chain.row().claims));
  const std::optional<Address> given = frame.entry.get(head);
  // The caller may have made the link to which the return address has gone, as in SBCL. The head on
  // entry is then not the caller's own.
  const bool has_moved_address = subject.known.has_popped_return_address;
  const auto may_be_own = [&](Address at) {
    return (subject.registers.values[sp_] <= at && at <= frame.caller_sp) ||
           (has_moved_address && at == given);
  };
  const Address first = subject.registers.values[head];
  if (!may_be_own(first)) {
    return false;
  }
  RegisterSet registers = subject.registers;
  Recovered link;
  // Each link lies above the one before, so the walk ends.
  for (Address at = first; may_be_own(at);) {
    chain.evaluate(registers, subject.pc, subject.machine, link);
    const std::optional<Address> stored = link.values.get(return_address_column);
    const Address next = link.values.get(head).value_or(0);
    const bool has_address = stored && chain.resume_address(*stored) == frame.return_address;
    if (has_address && next == given) {
      return at != first;
    }
    if (next <= at) {
      break;
    }
    if (has_address && has_moved_address) {
      return true;
    }
    registers.values[head] = at = next;
  }
  return false;
}

bool Judge::is_save_right(const Subject& subject, Slot slot, std::uint64_t value,
                          const Place& place) const {
  return ((value ^ subject.frame.entry[slot]) & preserved_bits_[slot]) == 0 &&
         !(subject.is_chosen && subject.known.provenance.refutes(slot, place));
}

SlotMask Judge::wrong_unruled(const Subject& subject, SlotMask unruled) const {
  // A caller that was not asked about may well have a convention of its own.
  if (!subject.is_chosen) {
    return 0;
  }
  const RegisterSet& now = subject.registers;
  const TargetRegisters& entry = subject.frame.entry;
  SlotMask wrong = subject.known.provenance.displaced(unruled & now.known);
  for_each_slot(unruled & now.known, [&](Slot slot) {
    if (((now.values[slot] ^ entry[slot]) & preserved_bits_[slot]) != 0) [[unlikely]] {
      wrong |= slot_bit(slot);
    }
  });
  return wrong;
}

SlotMask Judge::comparable_slots(const Subject& subject, const PreparedRow& row) {
  const SlotMask due = (subject.preserved | (due_if_ruled_ & row.ruled())) & row.row().claims &
                       ~subject.known.waived;
  unreadable |= due & ~subject.frame.entry.known;
  return due & subject.frame.entry.known;
}

SlotMask Judge::spared_scratch(const Subject& subject, const PreparedRow& row) {
  const SlotMask scratch = row.inputs() & ~subject.registers.known;
  const SlotMask link = slot_bit(abi_.slot_of(abi_.link_register));
  if (subject.view != View::from_callee || !subject.is_chosen || scratch == 0 ||
      (scratch & link) != 0) {
    return 0;
  }
  RegisterSet registers = subject.registers;
  for_each_slot(scratch, [&](Slot slot) { registers.set(slot, subject.machine.value(slot)); });
  const Subject lent{subject.pc, subject.view,  subject.is_chosen, subject.preserved,
                     registers,  subject.frame, subject.known,     subject.machine};
  Recovered recovered;
  row.evaluate(registers, subject.pc, subject.machine, recovered);
  return wrong_columns(lent, row, recovered) == 0 ? scratch : 0;
}

SlotMask Judge::excused_columns(const Subject& subject, const PreparedRow& row,
                                const Recovered& recovered) {
  // A rule that needs a register which the engine cannot read is unchecked, not wrong. Seen from a
  // callee, though, the caller's scratch registers are truly gone.
  const SlotMask missing = row.inputs() & ~subject.registers.known;
  const SlotMask unread = missing & ~subject.machine.registers(missing).known;
  unreadable |= unread;
  if (unread != 0 || !subject.is_chosen) {
    return recovered.lack_register;
  }
  SlotMask excused = 0;
  for_each_slot(recovered.lack_register & ~slot_bit(cfa_column), [&](Column column) {
    const RegisterRule* rule = row.rule_for(column);
    const OtherRegister* holder =
        rule != nullptr && rule->kind == RegisterRule::Kind::in_register
            ? abi_.find_other_register(static_cast<DwarfRegister>(rule->value))
            : nullptr;
    if (holder != nullptr && (subject.view == View::interrupted || holder->callee_saved)) {
      excused |= slot_bit(column);
      unread_holder = holder;
    }
  });
  return excused;
}

/// libffi's caller sets out the arguments in its own frame, and the callee keeps its return address
/// above them. A caller with a frame pointer is found from any stack pointer that lies below that.
bool Judge::works_in_callers_frame(const Subject& subject, const Recovered& recovered) const {
  const Truth& frame = subject.frame;
  const Place& link = recovered.places[return_address_column];
  const Address sp = recovered.values.get(sp_).value_or(0);
  const Address callers_fp = frame.entry.get(abi_.slot_of(abi_.frame_pointer)).value_or(0);
  return link.kind == Place::Kind::memory && frame.caller_sp + abi_.linkage_size <= link.address &&
         link.address < sp && sp <= callers_fp && callers_fp < frame.outer.caller_sp;
}

SlotMask Judge::wrong_columns(const Subject& subject, const PreparedRow& row,
                              const Recovered& recovered) {
  const Truth& frame = subject.frame;
  const SlotMask claims = row.row().claims;
  const SlotMask excused =
      recovered.lack_register != 0 ? excused_columns(subject, row, recovered) : 0;
  if (recovered.stop && recovered.stop->reason == UnwindStop::Reason::outermost_frame &&
      (!subject.is_chosen || frame.starts_stack())) {
    return 0; // It says that the walk ends here, as the first function on a new stack does.
  }
  if (!recovered.values.has(cfa_column)) {
    return slot_bit(cfa_column) & ~excused;
  }

  const std::optional<std::uint64_t> stored = recovered.values.get(return_address_column);
  SlotMask wrong = stored && is_return_address_right(subject, row, *stored,
                                                     recovered.places[return_address_column])
                       ? 0
                       : slot_bit(return_address_column);
  if ((claims & slot_bit(sp_)) != 0 && recovered.values.get(sp_) != frame.caller_sp &&
      !(wrong == 0 && works_in_callers_frame(subject, recovered))) {
    const bool has_rule = (row.ruled() & slot_bit(sp_)) != 0;
    wrong |= has_rule ? slot_bit(sp_) : 0;
    wrong |= !has_rule || recovered.cfa != true_cfa(frame) ? slot_bit(cfa_column) : 0;
  }

  if ((row.ruled() & claims & slot_bit(sp_)) != 0 && recovered.values.has(sp_) &&
      subject.is_chosen && subject.known.provenance.refutes(sp_, recovered.places[sp_])) {
    wrong |= slot_bit(sp_);
  }
  // A stack pointer that is left as it is does not show a wrong CFA.
  if (const RegisterRule* rule = abi_.stack_pointer_needs_rule ? row.rule_for(sp_) : nullptr;
      rule != nullptr && rule->kind == RegisterRule::Kind::same_value &&
      recovered.cfa != true_cfa(frame)) {
    wrong |= slot_bit(cfa_column);
  }
  const SlotMask compared = comparable_slots(subject, row);
  const SlotMask ruled = compared & row.ruled();
  wrong |= ruled & ~recovered.values.known;
  for_each_slot(ruled & recovered.values.known, [&](Slot slot) {
    // The chain's links are addresses, which no other value equals by chance.
    if (!is_save_right(subject, slot, recovered.values.values[slot],
                       row.row().follows_chain ? Place{} : recovered.places[slot])) {
      wrong |= slot_bit(slot);
    }
  });
  return (wrong | wrong_unruled(subject, compared & ~ruled)) & ~excused;
}

[[gnu::flatten]] bool Judge::is_surely_right(const Subject& subject, const PreparedRow& row,
                                             SlotMask ignored) {
  const RegisterSet& registers = subject.registers;
  if (!row.is_plain() || (row.inputs() & ~registers.known) != 0 || row.cfa_slot() == no_slot) {
    return false;
  }
  const Address cfa =
      abi_.wrap(registers.values[row.cfa_slot()] + static_cast<Address>(row.row().cfa.offset));
  if (cfa != true_cfa(subject.frame)) {
    return false;
  }
  if (const Slot holder = row.return_holder();
      holder != no_slot && !is_return_address_right(subject, row, registers.values[holder],
                                                    {Place::Kind::in_register, holder})) {
    return false;
  }
  const SlotMask compared = comparable_slots(subject, row) & ~ignored;
  if (const PreparedRow::Saves& saves = row.saves(); !saves.steps.empty()) {
    const AddressRange range{cfa + static_cast<Address>(saves.begin),
                             cfa + static_cast<Address>(saves.end)};
    const bool is_safe = range.begin < range.end && range.begin >= lowest_safe_address(subject);
    const std::uint8_t* window = is_safe ? subject.machine.view(range) : nullptr;
    if (window == nullptr) {
      return false;
    }
    const ByteOrder order = abi_.byte_order;
    for (const PreparedRow::Step& step : saves.steps) {
      const auto distance = static_cast<std::size_t>(step.offset - saves.begin);
      const std::uint64_t value = load_unsigned({window + distance, step.size}, order);
      const Place place{Place::Kind::memory, no_slot, range.begin + distance};
      if (step.column == return_address_column
              ? !is_return_address_right(subject, row, value, place)
              : (compared & slot_bit(step.column)) != 0 &&
                    !is_save_right(subject, step.column, value, place)) {
        return false;
      }
    }
  }
  return wrong_unruled(subject, compared & ~row.ruled()) == 0;
}

SlotMask Judge::compare(const Subject& subject, const PreparedRow* row) {
  if (row == nullptr) {
    return slot_bit(cfa_column);
  }
  row->evaluate(subject.registers, subject.pc, subject.machine, recovered_);
  return wrong_columns(subject, *row, recovered_);
}

} // namespace jitrig
