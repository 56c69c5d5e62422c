#include "harness/unwind/assembly/row_judge.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// Nothing for a rule that cannot be followed without running.
std::optional<Value> recovered_by(const FrameState& state, const RegisterRule* rule, Slot home,
                                  std::size_t size) {
  using Kind = RegisterRule::Kind;
  switch (rule != nullptr ? rule->kind : Kind::same_value) {
  case Kind::same_value:
    return state.in(home);
  case Kind::offset:
    return state.at(state.plus(state.cfa(), rule->value), size);
  case Kind::in_register: {
    const Slot holder = state.abi().slot_of(static_cast<DwarfRegister>(rule->value));
    return holder != no_slot ? std::optional(state.in(holder)) : std::nullopt;
  }
  default:
    return std::nullopt;
  }
}

bool has_rule_for_a_part(const Abi& abi, const Row& row, DwarfRegister whole) {
  return std::ranges::any_of(row.rules, [&](const RegisterRule& rule) {
    const OtherRegister* part = abi.find_other_register(rule.reg);
    return part != nullptr && part->whole == whole;
  });
}

} // namespace

Verdict judge_cfa(const FrameState& state, const CfaRule& cfa) {
  const Value base = state.in(state.abi().slot_of(cfa.reg));
  if (!cfa.expression.empty() || !base.is_known() || base.base == Value::Base::anchor ||
      !state.knows_cfa()) {
    return Verdict::not_known;
  }
  return state.plus(base, cfa.offset) == state.cfa() ? Verdict::right : Verdict::wrong;
}

Verdict judge_register(const FrameState& state, const Row& row, Slot slot) {
  const Register& reg = state.abi().registers[slot];
  const RegisterRule* rule = row.find_rule(reg.dwarf);
  const std::optional<Value> value = recovered_by(state, rule, slot, reg.size);
  if (value == Value::entry(slot)) {
    return Verdict::right;
  }
  if (!value || has_rule_for_a_part(state.abi(), row, reg.dwarf)) {
    return Verdict::not_known;
  }
  return (state.recoverable() & slot_bit(slot)) != 0 ? Verdict::wrong : Verdict::not_known;
}

Verdict judge_return_address(const FrameState& state, const Row& row) {
  const Abi& abi = state.abi();
  const OtherRegister* alias = abi.find_other_register(row.return_column);
  const Slot home =
      abi.slot_of(alias != nullptr ? alias->whole.value_or(row.return_column) : row.return_column);
  const RegisterRule* rule = row.find_rule(row.return_column);
  const std::optional<Value> value = recovered_by(state, rule, home, abi.address_size);
  if (!value || (rule == nullptr && home == no_slot && abi.link_register)) {
    return Verdict::not_known;
  }
  if (value->is_return_address()) {
    // Stripping an address that has no signature does no harm.
    return value->base == Value::Base::signed_return_address && !row.return_address_signed
               ? Verdict::wrong
               : Verdict::right;
  }
  return (state.recoverable() & FrameState::return_address_bit) != 0 ? Verdict::wrong
                                                                     : Verdict::not_known;
}

} // namespace jitrig::assembly
