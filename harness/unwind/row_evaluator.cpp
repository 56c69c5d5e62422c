#include "harness/unwind/row_evaluator.hpp"

#include "harness/unwind/expression.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Saves further from the CFA than this are read one by one.
constexpr std::int64_t max_save_distance = 2048;

void note_failure(Recovered& out, Column column, UnwindStop stop) {
  if (stop.reason == UnwindStop::Reason::unknown_register) {
    out.lack_register |= slot_bit(column);
  } else if (stop.reason != UnwindStop::Reason::outermost_frame) {
    out.lack_memory |= slot_bit(column);
  }
  out.values.known &= ~slot_bit(column);
  if (column == cfa_column || column == return_address_column) {
    out.stop = std::move(stop);
  }
}

UnwindStop lacks_register(const Abi& abi, DwarfRegister reg) {
  return {UnwindStop::Reason::unknown_register,
          fmt::format("{} has no value", abi.register_name(reg))};
}

} // namespace

SlotMask carried_slots(const Abi& abi) {
  SlotMask carried = abi.callee_saved_slots();
  for (std::size_t slot = 0; slot < abi.registers.size(); ++slot) {
    const Register& reg = abi.registers[slot];
    if (reg.kind == RegisterClass::special && reg.dwarf != abi.link_register) {
      carried |= slot_bit(static_cast<Slot>(slot));
    }
  }
  return carried;
}

PreparedRow::PreparedRow(const Abi& abi, Row row)
    : abi_(&abi), row_(std::move(row)), cfa_slot_(abi.slot_of(row_.cfa.reg)),
      sp_slot_(abi.slot_of(abi.stack_pointer)),
      ignored_return_bits_(abi.ignored_return_bits |
                           (row_.return_address_signed ? abi.signature_bits : 0)),
      return_offset_(row_.signal_frame ? 0 : abi.return_address_offset) {
  inputs_ = row_.cfa.expression.empty() ? slot_bit(cfa_slot_)
                                        : expression_inputs(abi, row_.cfa.expression);
  depends_on_pc_ = reads_unlisted_register(abi, row_.cfa.expression);
  bool return_address_ruled = false;
  for (std::size_t index = 0; index < row_.rules.size(); ++index) {
    const RegisterRule& rule = row_.rules[index];
    Step step{.kind = rule.kind, .rule = static_cast<std::int32_t>(index), .offset = rule.value};
    const Slot slot = abi.slot_of(rule.reg);
    if (rule.kind == RegisterRule::Kind::same_value && slot != sp_slot_) {
      continue;
    }
    if (rule.reg == row_.return_column) {
      Step return_step = step;
      return_step.column = return_address_column;
      return_step.size = abi.address_size;
      add_step(return_step, rule);
      return_address_ruled = true;
    }
    if (slot != no_slot) {
      step.column = slot;
      step.size = abi.registers[slot].size;
    } else if (const OtherRegister* part = abi.find_other_register(rule.reg); part && part->whole) {
      step.column = abi.slot_of(*part->whole);
      step.size = part->size;
      step.shift = part->shift;
      step.bits = part->bits;
      step.is_part = true;
      inputs_ |= slot_bit(step.column);
    } else {
      continue;
    }
    ruled_ |= slot_bit(step.column);
    add_step(step, rule);
  }
  if (!return_address_ruled) {
    // Some producers number the return column apart from the link register that it stands for.
    const DwarfRegister holder = abi.slot_of(row_.return_column) != no_slot
                                     ? row_.return_column
                                     : abi.link_register.value_or(row_.return_column);
    add_step({.kind = RegisterRule::Kind::in_register,
              .column = return_address_column,
              .offset = holder},
             {.kind = RegisterRule::Kind::in_register, .value = holder});
    return_holder_ = others_.back().source;
  }
  is_plain_ = row_.cfa.expression.empty() && (ruled_ & slot_bit(sp_slot_)) == 0 &&
              others_.size() == (return_holder_ != no_slot ? 1 : 0);
}

void PreparedRow::add_step(Step step, const RegisterRule& rule) {
  if (rule.kind == RegisterRule::Kind::same_value) {
    step.kind = RegisterRule::Kind::in_register;
    step.offset = rule.reg;
  }
  if (step.kind == RegisterRule::Kind::in_register) {
    step.source = abi_->slot_of(static_cast<DwarfRegister>(step.offset));
    inputs_ |= slot_bit(step.source);
  } else if (!rule.expression.empty()) {
    inputs_ |= expression_inputs(*abi_, rule.expression);
    depends_on_pc_ |= reads_unlisted_register(*abi_, rule.expression);
  }
  if (step.kind != RegisterRule::Kind::offset || step.is_part || step.offset < -max_save_distance ||
      step.offset > max_save_distance) {
    others_.push_back(step);
    return;
  }
  saves_.begin = saves_.steps.empty() ? step.offset : std::min(saves_.begin, step.offset);
  saves_.end = saves_.steps.empty() ? step.offset + step.size
                                    : std::max(saves_.end, step.offset + step.size);
  saves_.steps.push_back(step);
}

const RegisterRule* PreparedRow::rule_for(Column column) const {
  for (const auto* steps : {&saves_.steps, &others_}) {
    for (const Step& step : *steps) {
      if (step.column == column && step.rule >= 0) {
        return &row_.rules[static_cast<std::size_t>(step.rule)];
      }
    }
  }
  return nullptr;
}

std::optional<Address> PreparedRow::evaluate_cfa(const RegisterSet& registers, Address pc,
                                                 Memory& memory, Recovered& out) const {
  if (row_.cfa.expression.empty()) {
    if (registers.has(cfa_slot_)) {
      return abi_->wrap(registers.values[cfa_slot_] + static_cast<Address>(row_.cfa.offset));
    }
    note_failure(out, cfa_column, lacks_register(*abi_, row_.cfa.reg));
    return std::nullopt;
  }
  auto value = evaluate_expression(*abi_, row_.cfa.expression, registers, pc, memory, std::nullopt);
  if (auto* stop = std::get_if<UnwindStop>(&value)) {
    note_failure(out, cfa_column, std::move(*stop));
    return std::nullopt;
  }
  return std::get<std::uint64_t>(value);
}

void PreparedRow::evaluate(const RegisterSet& registers, Address pc, Memory& memory, Recovered& out,
                           std::optional<Address> cfa) const {
  out.values.known = out.lack_register = out.lack_memory = 0;
  out.lowest_read = ~Address{0};
  out.stop.reset();
  if (!cfa && !(cfa = evaluate_cfa(registers, pc, memory, out))) {
    return;
  }
  out.cfa = *cfa;
  out.values.set(cfa_column, *cfa);
  if ((ruled_ & slot_bit(sp_slot_)) == 0) {
    out.values.set(sp_slot_, abi_->wrap(*cfa - static_cast<Address>(abi_->cfa_above_caller_sp)));
    out.places[sp_slot_] = {};
  }
  if (!saves_.steps.empty()) {
    const Address begin = *cfa + static_cast<Address>(saves_.begin);
    const Address end = *cfa + static_cast<Address>(saves_.end);
    const std::uint8_t* window =
        begin < end && !tracing(Trace::memory_reads) ? memory.view({begin, end}) : nullptr;
    if (window != nullptr) {
      out.lowest_read = begin;
      const ByteOrder order = abi_->byte_order;
      for (const Step& step : saves_.steps) {
        const auto distance = static_cast<std::size_t>(step.offset - saves_.begin);
        out.values.set(step.column, load_unsigned({window + distance, step.size}, order));
        out.places[step.column] = {Place::Kind::memory, no_slot, begin + distance};
      }
    } else {
      for (const Step& step : saves_.steps) {
        evaluate_step(step, registers, pc, memory, out);
      }
    }
  }
  for (const Step& step : others_) {
    evaluate_step(step, registers, pc, memory, out);
  }
}

void PreparedRow::evaluate_step(const Step& step, const RegisterSet& registers, Address pc,
                                Memory& memory, Recovered& out) const {
  using Kind = RegisterRule::Kind;
  Place& place = out.places[step.column];
  place = {};
  std::uint64_t value = abi_->wrap(out.cfa + static_cast<Address>(step.offset));
  if (step.kind == Kind::undefined) {
    note_failure(out, step.column, {UnwindStop::Reason::outermost_frame, ""});
    return;
  }
  if (step.kind == Kind::in_register) {
    place = {Place::Kind::in_register, step.source};
    if (!registers.has(step.source)) {
      note_failure(out, step.column,
                   lacks_register(*abi_, static_cast<DwarfRegister>(step.offset)));
      return;
    }
    value = registers.values[step.source];
  } else if (step.kind == Kind::expression || step.kind == Kind::val_expression) {
    auto result =
        evaluate_expression(*abi_, row_.rules[static_cast<std::size_t>(step.rule)].expression,
                            registers, pc, memory, out.cfa);
    if (auto* stop = std::get_if<UnwindStop>(&result)) {
      note_failure(out, step.column, std::move(*stop));
      return;
    }
    value = std::get<std::uint64_t>(result);
  }
  if (step.kind == Kind::offset || step.kind == Kind::expression) {
    place = {Place::Kind::memory, no_slot, value};
    const auto loaded = memory.read_unsigned(value, step.size, abi_->byte_order);
    if (tracing(Trace::memory_reads)) {
      trace(Trace::memory_reads,
            fmt::format("{} bytes at {:#x}: {}", step.size, value,
                        loaded ? fmt::format("{:#x}", *loaded) : "unreadable"));
    }
    if (!loaded) {
      note_failure(
          out, step.column,
          {UnwindStop::Reason::unreadable_memory, fmt::format("{:#x} cannot be read", value)});
      return;
    }
    out.lowest_read = std::min(out.lowest_read, value);
    value = *loaded;
  }
  if (step.is_part) {
    if (((out.lack_register | out.lack_memory) & slot_bit(step.column)) != 0) {
      return;
    }
    const auto rest =
        out.values.has(step.column) ? out.values.get(step.column) : registers.get(step.column);
    if (!rest) {
      out.lack_register |= slot_bit(step.column);
      return;
    }
    value = (*rest & ~step.bits) | ((value << step.shift) & step.bits);
    // No one place holds the whole register.
    place = {};
  }
  out.values.set(step.column, value);
}

} // namespace jitrig
