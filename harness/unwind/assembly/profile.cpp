#include "harness/unwind/assembly/profile.hpp"

#include "harness/unwind/assembly/explorer.hpp"
#include "harness/unwind/row_expressions.hpp"

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// An instruction in a delay slot may also be a branch's target.
void add_point(OffsetList<ProfilePoint>& points, Offset offset, ProfilePoint point) {
  ProfilePoint& place = points[offset];
  if (!place.state) {
    place = std::move(point);
    return;
  }
  FrameState joined = *point.state;
  joined.meet(*place.state);
  place.state = std::make_shared<FrameState>(std::move(joined));
  place.is_certain = place.is_certain && point.is_certain;
}

} // namespace

Profile::Profile(const Abi& abi, Decoder& decoder, const FunctionBytes& function)
    : abi_(&abi), frame_pointer_(abi.slot_of(abi.frame_pointer)) {
  FunctionCode code(abi, decoder, function);
  Explorer explorer(abi, code);
  if (!explorer.explore(function.on_entry.value_or(FrameState(abi)), function.guesses_unreached)) {
    discard(explorer.ran_out_of_steps()
                ? "its control flow is too intricate"
                : "it returns with the stack pointer elsewhere than a call would have left it");
    return;
  }
  returns_intact_ = explorer.returns_intact();
  first_work_ = code.skip_padding(0);
  const Address start = abi.without_mode(function.entry);
  for (auto key = explorer.nodes().first_in(0); key; key = explorer.nodes().first_in(*key + 1)) {
    const Offset offset = *key;
    const Explorer::Node& node = *explorer.nodes().find(offset);
    const Instruction* instruction = code.at(offset);
    meets_obscure_code_ |=
        instruction == nullptr ? explorer.is_certain(node) : !instruction->effects_known;
    if (instruction == nullptr) {
      continue;
    }
    if (instruction->target && *instruction->target - function.entry >= code.size()) {
      callees_.push_back(abi.without_mode(*instruction->target));
    }
    if (instruction->flow == Flow::next) {
      add_point(instructions_, offset,
                {node.state,
                 {start + offset, start + offset + instruction->size},
                 explorer.is_certain(node)});
      note_habits(*node.state, *instruction);
      continue;
    }
    const Successors next = code.successors(offset, node.state);
    const auto point = [&](const SharedState& state, Offset from, Offset to) {
      return ProfilePoint{state,
                          {start + from, start + to},
                          explorer.is_certain(node),
                          next.in_delay_slot && instruction->flow == Flow::call};
    };
    for (const Edge& edge : next.edges()) {
      if (edge.kind == Edge::Kind::returns && explorer.is_certain(node)) {
        for_each_slot(edge.state->callee_saved(), [&](Slot slot) {
          waived_ |= edge.state->in(slot) != Value::entry(slot) ? slot_bit(slot) : 0;
          restored_ |= edge.state->was_restored(slot) ? slot_bit(slot) : 0;
        });
      }
    }
    const Offset end = offset + instruction->size;
    add_point(instructions_, offset, point(node.state, offset, end));
    note_habits(*node.state, *instruction);
    if (next.in_delay_slot) {
      add_point(instructions_, end, point(next.in_delay_slot, end, next.end));
      note_habits(*next.in_delay_slot, *code.at(end));
    }
    if (next.in_callee) {
      instructions_[offset].returns_to = next.end;
      calls_[next.end] = point(next.in_callee, next.end - 1, next.end);
    }
  }
}

void Profile::discard(std::string reason) {
  why_unknown_ = std::move(reason);
  instructions_ = calls_ = {};
}

void Profile::note_habits(const FrameState& state, const Instruction& instruction) {
  for (const Effect& effect : instruction.effects) {
    const SlotMask bit = effect.kind != Effect::Kind::store ? slot_bit(effect.to) : 0;
    written_ |= bit;
    // One with several effects, such as an exchange, may be making the copy.
    if ((bit & state.callee_saved() & ~destroyed_) != 0 && instruction.effects.size() == 1 &&
        state.holds_only_copy(effect.to)) {
      destroyed_ |= bit;
    }
  }
  const Value value = state.in(frame_pointer_);
  keeps_frame_pointer_ =
      keeps_frame_pointer_ && (value == Value::entry(frame_pointer_) ||
                               state.points_into_frame(value) || value.base == Value::Base::anchor);
}

std::optional<CfaRule> Profile::cfa_rule(const FrameState& state) const {
  const Slot preferred = keeps_frame_pointer_ ? frame_pointer_ : no_slot;
  const Value cfa = state.cfa();
  const Cell* cell = state.cell_with_frame_address();
  std::optional<Slot> base = state.register_near(cfa, preferred);
  if (base) {
    return CfaRule{.reg = abi_->registers[*base].dwarf,
                   .offset = FrameState::distance(state.in(*base), cfa)};
  }
  if (cell == nullptr) {
    return std::nullopt;
  }
  base = state.register_near(cell->address, preferred);
  return CfaRule{.expression =
                     word_at_register_plus(*abi_, abi_->registers[*base].dwarf,
                                           FrameState::distance(state.in(*base), cell->address),
                                           FrameState::distance(cell->value, cfa))};
}

/// A save is preferred to a register that merely has not been overwritten yet, because it also
/// holds on a path that was not seen, such as one through a jump table.
std::optional<RegisterRule> Profile::rule_for(const FrameState& state, Slot home,
                                              const Value& value) const {
  using Kind = RegisterRule::Kind;
  const bool at_home = state.in(home) == value;
  if (at_home && (state.was_restored(home) || (written_ & slot_bit(home)) == 0)) {
    return RegisterRule{.kind = Kind::same_value};
  }
  for (const Cell& cell : state.cells()) {
    if (cell.value != value || (at_home && state.is_popped(cell))) {
      continue;
    }
    if (state.points_into_frame(cell.address)) {
      return RegisterRule{.kind = Kind::offset,
                          .value = FrameState::distance(state.cfa(), cell.address)};
    }
    if (state.can_reach(cell)) {
      const Slot base = *state.register_near(cell.address, frame_pointer_);
      return RegisterRule{.kind = Kind::expression,
                          .expression =
                              register_plus(*abi_, abi_->registers[base].dwarf,
                                            FrameState::distance(state.in(base), cell.address))};
    }
  }
  for (std::size_t slot = 0; slot < abi_->registers.size(); ++slot) {
    const Register& holder = abi_->registers[slot];
    if (slot != home && state.in(static_cast<Slot>(slot)) == value &&
        (!at_home || (holder.kind == RegisterClass::floating &&
                      abi_->registers[home].kind == RegisterClass::integer))) {
      return RegisterRule{.kind = Kind::in_register, .value = holder.dwarf};
    }
  }
  return at_home ? std::optional(RegisterRule{.kind = Kind::same_value}) : std::nullopt;
}

std::optional<Row> Profile::row(const ProfilePoint& point) const {
  const FrameState& state = *point.state;
  std::optional<CfaRule> cfa = cfa_rule(state);
  if (!cfa) {
    return std::nullopt;
  }
  Row row{.range = point.range,
          .cfa = *std::move(cfa),
          .return_column = abi_->return_column,
          .claims = slot_bit(state.sp_slot())};
  const auto add = [&](DwarfRegister reg, std::optional<RegisterRule> rule) {
    if (rule && rule->kind != RegisterRule::Kind::same_value) {
      rule->reg = reg;
      row.rules.push_back(*rule);
    }
    return rule.has_value();
  };
  const Slot link = state.link_slot();
  // Once the link register is authenticated, a signed copy on the stack is out of date.
  row.return_address_signed =
      state.in(link) != Value{Value::Base::return_address} &&
      add(row.return_column, rule_for(state, link, {Value::Base::signed_return_address}));
  if (!row.return_address_signed &&
      !add(row.return_column, rule_for(state, link, {Value::Base::return_address}))) {
    return std::nullopt;
  }
  for_each_slot(state.callee_saved(), [&](Slot slot) {
    if (add(abi_->registers[slot].dwarf, rule_for(state, slot, Value::entry(slot)))) {
      row.claims |= slot_bit(slot);
    }
  });
  std::ranges::sort(row.rules, {}, &RegisterRule::reg);
  return row;
}

} // namespace jitrig::assembly
