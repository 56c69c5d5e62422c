#include "harness/explain/stubs.hpp"

namespace jitrig {
namespace {

/// Such as `mov ebx, [esp]` in a thunk that gives its caller the pc.
bool reads_return_address(const Abi& abi, const Effect& effect) {
  if (!abi.link_register) {
    return effect.kind == Effect::Kind::load && effect.to != no_slot &&
           effect.base == abi.slot_of(abi.stack_pointer) && effect.value == 0;
  }
  const Slot link = abi.slot_of(*abi.link_register);
  return effect.to != no_slot && (effect.from == link || effect.index == link);
}

} // namespace

void StubShape::add(const Abi& abi, const Instruction& instruction) {
  const Flow flow = instruction.flow;
  const bool reads = std::ranges::any_of(
      instruction.effects, [&](const Effect& effect) { return reads_return_address(abi, effect); });
  const bool moves_stack =
      std::ranges::count(instruction.effects, abi.slot_of(abi.stack_pointer), &Effect::to) != 0;
  passes_on_ &= (flow == Flow::next || flow == Flow::jump) && !moves_stack;
  only_reads_pc_ &= flow == Flow::ret || (flow == Flow::next && reads);
  reads_pc_ |= flow == Flow::next && reads;
}

bool is_toolchain_stub(const Abi& abi, Decoder& decoder, const FunctionRecord& function) {
  const CodeUnit& unit = *function.unit;
  if (unit.is_start_up_stub(function.range.begin)) {
    return true;
  }
  if (unit.is_generated() || function.tables != 0 || function.executed.empty()) {
    return false;
  }
  StubShape shape;
  for (const auto& [offset, size] : function.executed) {
    const std::optional<Instruction> instruction = function.decode(decoder, offset);
    if (!instruction) {
      return false;
    }
    shape.add(abi, *instruction);
  }
  return shape.is_thunk() ||
         (shape.only_passes_on() && unit.object.function_at(function.range.begin) == nullptr);
}

} // namespace jitrig
