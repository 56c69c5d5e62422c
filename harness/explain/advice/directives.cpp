#include "harness/explain/advice/directives.hpp"

#include "emitters/library/byte_writer.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace jitrig {
namespace {

using EventKind = FrameEvent::Kind;

constexpr DwarfRegister first_window_register = 16;
constexpr DwarfRegister window_size = 16;

RegisterRule window_rule(const Abi& abi, DwarfRegister index) {
  return {first_window_register + index, RegisterRule::Kind::offset,
          std::int64_t{index} * abi.address_size};
}

bool has_saved_window(const Abi& abi, const Row& row) {
  for (DwarfRegister index = 0; index < window_size; ++index) {
    if (std::ranges::find(row.rules, window_rule(abi, index)) == row.rules.end()) {
      return false;
    }
  }
  return abi.has_register_windows;
}

FrameEvent cfa_change(const CfaRule& from, const CfaRule& to, std::uint64_t at) {
  if (!to.expression.empty()) {
    return {at, EventKind::def_cfa_expression, 0, 0, to.expression};
  }
  if (from.expression.empty() && from.reg == to.reg) {
    return {at, EventKind::def_cfa_offset, 0, to.offset};
  }
  if (from.expression.empty() && from.offset == to.offset) {
    return {at, EventKind::def_cfa_register, to.reg};
  }
  return {at, EventKind::def_cfa, to.reg, to.offset};
}

FrameEvent rule_change(const RegisterRule& rule, std::uint64_t at) {
  // In the order of `RegisterRule::Kind`.
  constexpr std::array kinds{EventKind::undefined,     EventKind::same_value,
                             EventKind::offset,        EventKind::val_offset,
                             EventKind::in_register,   EventKind::expression,
                             EventKind::val_expression};
  return {at, kinds.at(static_cast<std::size_t>(rule.kind)), rule.reg, rule.value, rule.expression};
}

/// Where a double is a pair of registers, a rule for the low word has one for the high word too.
std::optional<FrameEvent> change_of_partner(const Abi& abi, FrameEvent event) {
  const std::optional<int> apart = abi.high_word_offset(event.reg);
  if (!apart || (event.kind != EventKind::offset && event.kind != EventKind::restore)) {
    return std::nullopt;
  }
  ++event.reg;
  if (event.kind == EventKind::offset) {
    event.value += *apart;
  }
  return event;
}

std::string escape_text(const Abi& abi, std::uint8_t opcode, const FrameEvent& event) {
  Bytes bytes;
  {
    emit::ByteWriter out(abi, bytes, 0);
    out.u8(opcode);
    if (opcode != DW_CFA_def_cfa_expression) {
      out.uleb(event.reg);
    }
    out.uleb(event.expression.size());
    out.bytes(event.expression);
  }
  return fmt::format(".cfi_escape {:#04x} /* an expression for {} */", fmt::join(bytes, ", "),
                     opcode == DW_CFA_def_cfa_expression ? "the CFA"
                                                         : abi.register_name(event.reg));
}

} // namespace

Row entry_row(const Abi& abi) {
  Row row{.cfa = {abi.stack_pointer, abi.entry_cfa_offset()}, .return_column = abi.return_column};
  if (!abi.link_register) {
    row.rules.push_back({abi.return_column, RegisterRule::Kind::offset, -abi.pushed_by_call()});
  }
  return row;
}

void spell_for_every_reader(const Abi& abi, Row& row) {
  if (abi.stack_pointer_needs_rule && row.cfa != entry_row(abi).cfa &&
      row.find_rule(abi.stack_pointer) == nullptr) {
    row.rules.push_back(
        {abi.stack_pointer, RegisterRule::Kind::val_offset, -abi.cfa_above_caller_sp});
  }
  if (const RegisterRule* whole =
          abi.split_column ? row.find_rule(abi.split_column->in_debug_frame) : nullptr) {
    RegisterRule part = *whole;
    std::erase(row.rules, part);
    for (const DwarfRegister reg : abi.split_column->in_eh_frame) {
      part.reg = reg;
      row.rules.push_back(part);
    }
  }
  std::ranges::sort(row.rules, {}, &RegisterRule::reg);
}

void append_row_change(const Abi& abi, const Row& from, const Row& to, std::uint64_t at,
                       std::vector<FrameEvent>& events) {
  if (from.return_address_signed != to.return_address_signed) {
    events.push_back({at, EventKind::negate_ra_state});
  }
  if (from.cfa != to.cfa) {
    events.push_back(cfa_change(from.cfa, to.cfa, at));
  }
  const bool opens_window = has_saved_window(abi, to) && !has_saved_window(abi, from);
  if (opens_window) {
    events.push_back({at, EventKind::window_save});
  }
  std::set<DwarfRegister> columns;
  for (const Row* row : {&from, &to}) {
    for (const RegisterRule& rule : row->rules) {
      columns.insert(rule.reg);
    }
  }
  for (const DwarfRegister reg : columns) {
    const RegisterRule* before = from.find_rule(reg);
    const RegisterRule* after = to.find_rule(reg);
    if ((before != nullptr && after != nullptr && *before == *after) ||
        (opens_window && reg - first_window_register < window_size)) {
      continue;
    }
    events.push_back(after != nullptr ? rule_change(*after, at)
                                      : FrameEvent{at, EventKind::restore, reg});
    if (const std::optional<FrameEvent> partner = change_of_partner(abi, events.back())) {
      events.push_back(*partner);
    }
  }
}

std::string assembler_directive(const Abi& abi, const FrameEvent& event) {
  const std::string name = event.reg == abi.return_column && !abi.link_register
                               ? "the return address"
                               : abi.register_name(event.reg);
  const auto of_register = [&](std::string_view directive) {
    return fmt::format(".cfi_{} {} /* {} */", directive, event.reg, name);
  };
  const auto with_value = [&](std::string_view directive, const std::string& comment) {
    return fmt::format(".cfi_{} {}, {} /* {} */", directive, event.reg, event.value, comment);
  };
  switch (event.kind) {
  case EventKind::def_cfa:
    return with_value("def_cfa", name);
  case EventKind::def_cfa_register:
    return of_register("def_cfa_register");
  case EventKind::def_cfa_offset:
    return fmt::format(".cfi_def_cfa_offset {}", event.value);
  case EventKind::def_cfa_expression:
    return escape_text(abi, DW_CFA_def_cfa_expression, event);
  case EventKind::offset:
    return with_value("offset", name);
  case EventKind::val_offset:
    return with_value("val_offset", name);
  case EventKind::in_register:
    return with_value("register",
                      name + " in " + abi.register_name(static_cast<DwarfRegister>(event.value)));
  case EventKind::expression:
    return escape_text(abi, DW_CFA_expression, event);
  case EventKind::restore:
    return of_register("restore");
  case EventKind::window_save:
    return ".cfi_window_save";
  case EventKind::negate_ra_state:
    return ".cfi_negate_ra_state";
  default:
    throw std::logic_error("no suggested row needs this directive");
  }
}

} // namespace jitrig
