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
  const bool has_slot = site.instruction.delay_slot != DelaySlot::none;
  return ReturnAddress{site.end() + (has_slot ? abi_.instruction_alignment : 0)};
}

Address RowChecker::true_cfa(const Activation& frame) const {
  return abi_.wrap(frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp));
}

Address RowChecker::lowest_safe_address(const Subject& subject) const {
  // The red zone is the callee's to use.
  const Address red_zone = subject.view == View::interrupted ? abi_.red_zone : 0;
  return subject.registers.values[sp_] + static_cast<Address>(abi_.stack_bias) - red_zone;
}

void RowChecker::prepare(Site& site, View view, Memory& memory) {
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
                                         const Recovered& recovered) const {
  const Activation& frame = subject.frame;
  const Address resume = row.resume_address(recovered.values.values[return_address_column]);
  // An interrupted pc is stored without its mode bit.
  const Address ignored = frame.kind == Activation::Kind::interrupted ? abi_.mode_mask : 0;
  return recovered.values.has(return_address_column) &&
         ((resume ^ frame.return_address) & ~ignored) == 0 &&
         (!frame.signed_known || frame.is_signed == row.row().return_address_signed ||
          code_.options().kind == UnwinderKind::frame_pointer) &&
         !(subject.site.under_test &&
           frame.provenance.refutes(return_address_column,
                                    recovered.places[return_address_column]));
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
  const RegisterSet& registers = subject.registers;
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

  SlotMask wrong =
      is_return_address_right(subject, row, recovered) ? 0 : slot_bit(return_address_column);
  if ((claims & slot_bit(sp_)) != 0 && recovered.values.get(sp_) != frame.caller_sp) {
    const bool has_rule = (row.ruled() & slot_bit(sp_)) != 0;
    wrong |= has_rule ? slot_bit(sp_) : 0;
    wrong |= !has_rule || recovered.cfa != true_cfa(frame) ? slot_bit(cfa_column) : 0;
  }

  const SlotMask due = subject.site.function->preserved & claims & ~frame.waived;
  const SlotMask compared = due & frame.entry.known;
  unreadable_ |= due & ~compared;
  const SlotMask ruled = compared & row.ruled();
  wrong |= ruled & ~recovered.values.known;
  for_each_slot(ruled & recovered.values.known, [&](Slot slot) {
    if (((recovered.values.values[slot] ^ frame.entry.values[slot]) & preserved_bits_[slot]) != 0 ||
        (subject.site.under_test && frame.provenance.refutes(slot, recovered.places[slot]))) {
      wrong |= slot_bit(slot);
    }
  });
  // A caller that was not asked about may well have a convention of its own.
  if (subject.site.under_test) {
    const SlotMask unruled = compared & ~ruled & registers.known;
    wrong |= frame.provenance.displaced(unruled);
    for_each_slot(unruled, [&](Slot slot) {
      wrong |= ((registers.values[slot] ^ frame.entry.values[slot]) & preserved_bits_[slot]) != 0
                   ? slot_bit(slot)
                   : 0;
    });
  }
  return wrong & ~excused;
}

bool RowChecker::check(Site& site, View view, const RegisterSet& registers, Activation& frame,
                       Machine& machine) {
  const SiteView& seen = prepared(site, view, machine);
  // Unwinders know a signal trampoline that has no rows by its instructions.
  if (seen.unknowable || (seen.row == nullptr && frame.kind == Activation::Kind::interrupted)) {
    return false;
  }
  Evidence& evidence = *seen.evidence;
  const Subject subject{site, view, registers, frame, machine};
  SlotMask wrong = slot_bit(cfa_column);
  if (seen.row != nullptr) {
    seen.row->evaluate(registers, site.pc, machine, recovered_);
    if (traced_categories != 0) {
      trace_evaluation(abi_, *seen.row, frame_address(site, view), registers, recovered_);
    }
    wrong = wrong_columns(subject, *seen.row, recovered_);
  }
  if (!evidence.checked || (wrong & ~evidence.recorded) != 0) {
    record(subject, seen, wrong);
  }
  if (seen.row != nullptr && recovered_.lowest_read < lowest_safe_address(subject)) {
    record_reads_below_stack(subject, seen, wrong);
  }
  evidence.sp_offset_varies |=
      true_cfa(frame) - registers.values[sp_] != static_cast<Address>(evidence.truth.cfa.offset);
  if (advisor != nullptr) {
    advisor->note(site, view, registers, frame, machine);
  }
  return true;
}

} // namespace jitrig
