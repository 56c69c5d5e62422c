#include "harness/unwind/cfi/row_builder.hpp"

#include <dwarf.h>
#include <fmt/format.h>

namespace jitrig {

RowBuilder::RowBuilder(const Fde& fde, bool forgets_cie)
    : fde_(fde), instructions_(fde.instructions, fde.cie->section->order),
      row_{.return_column = fde.cie->return_column, .signal_frame = fde.cie->signal_frame},
      location_(fde.range.begin), last_change_(fde.range.begin), forgets_cie_(forgets_cie) {}

bool RowBuilder::next() {
  if (!started_) {
    started_ = true;
    row_.rules.reserve(8);
    // No row starts within a CIE, so an advance in it is passed over.
    ByteReader initial(fde_.cie->instructions, fde_.cie->section->order);
    while (run(initial)) {
    }
    initial_rules_ = row_.rules;
  }
  while (!finished_) {
    const std::optional<Address> moved = run(instructions_);
    finished_ = !moved;
    row_.range = {location_, std::min(moved.value_or(fde_.range.end), fde_.range.end)};
    location_ = moved.value_or(location_);
    if (row_.range.begin < row_.range.end) {
      return true;
    }
  }
  return false;
}

std::size_t RowBuilder::state_size() const {
  const auto size_of = [](const CfaRule& cfa, const std::vector<RegisterRule>& rules) {
    std::size_t size = 1 + cfa.expression.size();
    for (const RegisterRule& rule : rules) {
      size += 1 + rule.expression.size();
    }
    return size;
  };
  std::size_t size = size_of(row_.cfa, row_.rules) + size_of({}, initial_rules_);
  for (const RememberedState& state : remembered_) {
    size += size_of(state.cfa, state.rules);
  }
  return size;
}

std::optional<Address> RowBuilder::run(ByteReader& reader) {
  using enum CfiInstruction::Action;
  ByteView place;
  try {
    while (!reader.at_end()) {
      place = reader.rest();
      const CfiInstruction instruction = read_cfi_instruction(reader, *fde_.cie, fde_.range.begin);
      if (instruction.action == advance || instruction.action == set_location) {
        const Address moved = (instruction.action == advance ? location_ : 0) + instruction.value;
        if (moved < location_) {
          throw MalformedData(fmt::format("it moves back from {:#x} to {:#x}", location_, moved));
        }
        return moved;
      }
      if (instruction.action != nothing) {
        apply(instruction);
        last_change_ = location_;
      }
    }
  } catch (const MalformedData& error) {
    finished_ = true;
    throw MalformedData(fmt::format("the call-frame instruction at {}: {}",
                                    fde_.cie->section->place_of(place), error.what()));
  }
  return std::nullopt;
}

void RowBuilder::apply(const CfiInstruction& instruction) {
  using Action = CfiInstruction::Action;
  const ByteView expression = instruction.expression;
  switch (instruction.action) {
  case Action::define_cfa:
    row_.cfa.offset = instruction.value;
    [[fallthrough]];
  case Action::define_cfa_register:
    row_.made.has_register_after_formula =
        instruction.action == Action::define_cfa_register && !row_.cfa.expression.empty();
    row_.cfa.reg = instruction.reg;
    row_.cfa.expression.clear();
    has_cfa_ = true;
    break;
  case Action::define_cfa_offset: // As in GDB and libgcc, this leaves an expression in force.
    row_.cfa.offset = instruction.value;
    break;
  case Action::define_cfa_expression:
    row_.cfa.expression.assign(expression.begin(), expression.end());
    has_cfa_ = !expression.empty();
    break;
  case Action::set_rule:
    set_rule({instruction.reg, instruction.rule, instruction.value,
              Bytes(expression.begin(), expression.end())});
    break;
  case Action::restore_rule:
    restore_rule(instruction.reg);
    break;
  case Action::remember_state:
    if (remembered_.size() == max_remembered_states) {
      throw MalformedData(
          fmt::format("it passes the limit of {} remembered states", max_remembered_states));
    }
    remembered_.push_back({row_.cfa, row_.rules, has_cfa_, row_.return_address_signed, row_.made});
    break;
  case Action::restore_state:
    restore_state();
    break;
  case Action::save_window:
    save_window();
    break;
  case Action::toggle_signature:
    row_.return_address_signed = !row_.return_address_signed;
    row_.made.signs_with_pc |= instruction.name.ends_with("with_pc");
    break;
  case Action::set_args_size:
    row_.args_size = instruction.value;
    break;
  default:
    break;
  }
}

void RowBuilder::set_rule(RegisterRule rule) {
  // The signed state is also a pseudo-register, which an expression can set.
  const Abi& abi = *fde_.cie->section->abi;
  if (rule.kind == RegisterRule::Kind::val_expression && rule.expression.size() == 1 &&
      abi.find_register("ra_sign_state") == rule.reg) {
    row_.return_address_signed = rule.expression[0] != DW_OP_lit0;
  }
  row_.made.restores_return_rule &= rule.reg != row_.return_column;
  const auto place = std::ranges::lower_bound(row_.rules, rule.reg, {}, &RegisterRule::reg);
  if (place != row_.rules.end() && place->reg == rule.reg) {
    *place = std::move(rule);
  } else if (row_.rules.size() < max_rules_per_row) {
    row_.rules.insert(place, std::move(rule));
  } else {
    throw MalformedData(fmt::format("it passes the limit of {} rules in a row", max_rules_per_row));
  }
}

void RowBuilder::restore_rule(DwarfRegister reg) {
  const auto initial = std::ranges::find(initial_rules_, reg, &RegisterRule::reg);
  if (initial != initial_rules_.end() && !forgets_cie_) {
    set_rule(*initial);
  } else {
    std::erase_if(row_.rules, [&](const RegisterRule& rule) { return rule.reg == reg; });
  }
  if (reg == row_.return_column) {
    row_.made.restores_return_rule =
        initial != initial_rules_.end() && initial->kind != RegisterRule::Kind::same_value;
  }
}

void RowBuilder::restore_state() {
  if (remembered_.empty()) {
    throw MalformedData("DW_CFA_restore_state has no remembered state to restore");
  }
  RememberedState& state = remembered_.back();
  row_.cfa = std::move(state.cfa);
  row_.rules = std::move(state.rules);
  row_.return_address_signed = state.return_address_signed;
  // A reader that does not know an opcode never gets past it.
  state.made.signs_with_pc = row_.made.signs_with_pc;
  row_.made = state.made;
  has_cfa_ = state.has_cfa;
  remembered_.pop_back();
}

/// The caller's local and input registers are in its save area, at the CFA. As in libgcc, the
/// return address needs a rule of its own.
void RowBuilder::save_window() {

  const std::int64_t size = fde_.cie->section->abi->address_size;
  for (DwarfRegister reg = first_window_register; reg <= last_window_register; ++reg) {
    set_rule({reg, RegisterRule::Kind::offset, (reg - first_window_register) * size});
  }
}

} // namespace jitrig
