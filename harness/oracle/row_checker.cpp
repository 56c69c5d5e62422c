#include "harness/oracle/row_checker.hpp"

#include "harness/oracle/advice/advisor.hpp"
#include "harness/unwind/trace.hpp"
#include "harness/unwind/walk.hpp"

#include <stdexcept>

namespace jitrig {

RowChecker::RowChecker(const Abi& abi, CodeMap& code)
    : abi_(abi), code_(code), sp_(abi.slot_of(abi.stack_pointer)) {
  if (abi.registers.size() > cfa_column) {
    throw std::logic_error(abi.name + " lists more registers than the oracle has columns for");
  }
  for (std::size_t slot = 0; slot < abi.registers.size(); ++slot) {
    preserved_bits_[slot] =
        abi.registers[slot].preserved_bits & low_bits(abi.registers[slot].size * 8U);
  }
}

FrameAddress RowChecker::frame_address(const Site& site, View view) const {
  if (view == View::interrupted) {
    return InterruptedPc{site.pc};
  }
  return ReturnAddress{site.pc + site.instruction.size_with_delay_slot(abi_)};
}

Address RowChecker::true_cfa(const Activation& frame) const {
  return abi_.wrap(frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp));
}

Address RowChecker::lowest_safe_address(const Subject& subject) const {
  // The red zone is the callee's to use.
  const Address red_zone = subject.view == View::interrupted ? abi_.red_zone : 0;
  return subject.registers.values[sp_] + static_cast<Address>(abi_.stack_bias) - red_zone;
}

[[gnu::noinline]] void RowChecker::prepare(Site& site, View view, Memory& memory) {
  FunctionRecord& function = *site.function;
  SiteView& seen = site.views[static_cast<std::size_t>(view)];
  const FrameAddress pc = frame_address(site, view);
  const Address address = lookup_address(abi_, pc);
  Evidence& evidence = function.evidence[{abi_.without_mode(site.pc) - function.range.begin, view}];
  seen.evidence = &evidence;

  if (last_row_function_ != &function || last_row_view_ != view ||
      !last_row_->row().range.contains(address)) {
    auto found = code_.unwinder(*function.module).find_row(pc, memory);
    if (const auto* stop = std::get_if<UnwindStop>(&found)) {
      const bool is_absent = stop->reason == UnwindStop::Reason::no_rows ||
                             stop->reason == UnwindStop::Reason::outermost_frame;
      seen.unknowable =
          stop->reason == UnwindStop::Reason::not_known || (is_absent && !function.under_test);
      if (seen.unknowable) {
        function.unchecked.insert(
            is_absent ? "it has no unwind table, so the frames above it are not checked"
                      : stop->detail);
      }
      evidence.missing = is_absent ? "" : describe(*stop);
      return;
    }
    last_row_ = std::make_shared<PreparedRow>(abi_, std::move(std::get<Row>(found)));
    last_row_function_ = &function;
    last_row_view_ = view;
  }
  evidence.declared = last_row_;
  seen.row = last_row_.get();
}

bool RowChecker::is_return_address_right(const Subject& subject, const PreparedRow& row,
                                         std::uint64_t stored, const Place& place) const {
  const Activation& frame = subject.frame;
  // An interrupted pc is stored without its mode bit.
  const Address ignored = frame.kind == Activation::Kind::interrupted ? abi_.mode_mask : 0;
  return ((row.resume_address(stored) ^ frame.return_address) & ~ignored) == 0 &&
         (!frame.signed_known || frame.is_signed == row.row().return_address_signed ||
          code_.options().kind == UnwinderKind::frame_pointer) &&
         !(subject.site.under_test && frame.provenance.refutes(return_address_column, place));
}

bool RowChecker::is_save_right(const Subject& subject, Slot slot, std::uint64_t value,
                               const Place& place) const {
  return ((value ^ subject.frame.entry.values[slot]) & preserved_bits_[slot]) == 0 &&
         !(subject.site.under_test && subject.frame.provenance.refutes(slot, place));
}

SlotMask RowChecker::wrong_unruled(const Subject& subject, SlotMask unruled) const {
  // A caller that was not asked about may well have a convention of its own.
  if (!subject.site.under_test) {
    return 0;
  }
  const RegisterSet& now = subject.registers;
  const RegisterSet& entry = subject.frame.entry;
  SlotMask wrong = subject.frame.provenance.displaced(unruled & now.known);
  for_each_slot(unruled & now.known, [&](Slot slot) {
    if (((now.values[slot] ^ entry.values[slot]) & preserved_bits_[slot]) != 0) [[unlikely]] {
      wrong |= slot_bit(slot);
    }
  });
  return wrong;
}

SlotMask RowChecker::comparable_slots(const Subject& subject, const PreparedRow& row) {
  const SlotMask due = subject.site.function->preserved & row.row().claims & ~subject.frame.waived;
  unreadable_ |= due & ~subject.frame.entry.known;
  return due & subject.frame.entry.known;
}

SlotMask RowChecker::excused_columns(const Subject& subject, const PreparedRow& row,
                                     const Recovered& recovered) {
  // A rule that needs a register which the engine cannot read is unchecked, not wrong. Seen from a
  // callee, though, the caller's scratch registers are truly gone.
  const SlotMask missing = row.inputs() & ~subject.registers.known;
  const SlotMask unread = missing & ~subject.machine.registers(missing).known;
  unreadable_ |= unread;
  if (unread != 0 || !subject.site.under_test) {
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
      subject.site.function->unchecked.insert("a rule names " + holder->name +
                                              ", which the engines do not read");
    }
  });
  return excused;
}

SlotMask RowChecker::wrong_columns(const Subject& subject, const PreparedRow& row,
                                   const Recovered& recovered) {
  const Activation& frame = subject.frame;
  const SlotMask claims = row.row().claims;
  const SlotMask excused =
      recovered.lack_register != 0 ? excused_columns(subject, row, recovered) : 0;
  if (!subject.site.under_test && recovered.stop &&
      recovered.stop->reason == UnwindStop::Reason::outermost_frame) {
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
  if ((claims & slot_bit(sp_)) != 0 && recovered.values.get(sp_) != frame.caller_sp) {
    const bool has_rule = (row.ruled() & slot_bit(sp_)) != 0;
    wrong |= has_rule ? slot_bit(sp_) : 0;
    wrong |= !has_rule || recovered.cfa != true_cfa(frame) ? slot_bit(cfa_column) : 0;
  }

  const SlotMask compared = comparable_slots(subject, row);
  const SlotMask ruled = compared & row.ruled();
  wrong |= ruled & ~recovered.values.known;
  for_each_slot(ruled & recovered.values.known, [&](Slot slot) {
    if (!is_save_right(subject, slot, recovered.values.values[slot], recovered.places[slot])) {
      wrong |= slot_bit(slot);
    }
  });
  return (wrong | wrong_unruled(subject, compared & ~ruled)) & ~excused;
}

bool RowChecker::shows_nothing_new(const Subject& subject, const PreparedRow& row,
                                   SlotMask recorded) {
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
  const SlotMask compared = comparable_slots(subject, row) & ~recorded;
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
      const std::uint64_t value = load_in_place(window + distance, step.size, order);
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

[[gnu::noinline]] void RowChecker::compare_fully(const Subject& subject, const SiteView& seen) {
  SlotMask wrong = slot_bit(cfa_column);
  if (seen.row != nullptr) {
    seen.row->evaluate(subject.registers, subject.site.pc, subject.machine, recovered_);
    if (traced_categories != 0) {
      trace_evaluation(abi_, *seen.row, frame_address(subject.site, subject.view),
                       subject.registers, recovered_);
    }
    wrong = wrong_columns(subject, *seen.row, recovered_);
  }
  if (!seen.evidence->checked || (wrong & ~seen.evidence->recorded) != 0) {
    record(subject, seen, wrong);
  }
  if (seen.row != nullptr && recovered_.lowest_read < lowest_safe_address(subject)) {
    record_reads_below_stack(subject, seen, wrong);
  }
}

[[gnu::flatten]] bool RowChecker::check(Site& site, View view, const RegisterSet& registers,
                                        Activation& frame, Machine& machine) {
  const SiteView& seen = prepared(site, view, machine);
  // Unwinders know a signal trampoline that has no rows by its instructions.
  if (seen.unknowable || (seen.row == nullptr && frame.kind == Activation::Kind::interrupted)) {
    return false;
  }
  Evidence& evidence = *seen.evidence;
  if (seen.row == nullptr || !evidence.checked || traced_categories != 0 ||
      !shows_nothing_new({site, view, registers, frame, machine}, *seen.row, evidence.recorded)) {
    compare_fully({site, view, registers, frame, machine}, seen);
  }
  evidence.sp_offset_varies |=
      true_cfa(frame) - registers.values[sp_] != static_cast<Address>(evidence.truth.cfa.offset);
  if (advisor != nullptr) [[unlikely]] {
    advisor->note(site, view, registers, frame, machine);
  }
  return true;
}

} // namespace jitrig
