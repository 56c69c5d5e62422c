#include "harness/explain/pattern.hpp"

#include "harness/explain/coverage.hpp"

#include <ranges>

namespace jitrig {
namespace {

/// Empty for an instruction that leaves the frame pointer alone.
std::string_view name_chain_change(const Abi& abi, const Instruction& instruction) {
  const auto write =
      std::ranges::find(instruction.effects, abi.slot_of(abi.frame_pointer), &Effect::to);
  return write == instruction.effects.end() ? "" : "set fp";
}

/// Empty for one that leaves the stack pointer alone too.
std::string_view name_frame_change(const Abi& abi, const Instruction& instruction) {
  const Slot sp = abi.slot_of(abi.stack_pointer);
  const auto accesses_stack = [&](Effect::Kind kind) {
    return std::ranges::any_of(instruction.effects, [&](const Effect& effect) {
      return effect.kind == kind && effect.base == sp;
    });
  };
  const auto move = std::ranges::find(instruction.effects, sp, &Effect::to);
  if (move == instruction.effects.end()) {
    return name_chain_change(abi, instruction);
  }
  if (move->kind != Effect::Kind::add_constant || move->from != sp) {
    return "set sp";
  }
  return accesses_stack(Effect::Kind::store)  ? "push"
         : accesses_stack(Effect::Kind::load) ? "pop"
         : move->value < 0                    ? "sub sp"
                                              : "add sp";
}

std::string_view pattern_of(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                            const std::vector<std::uint64_t>& instructions,
                            const Finding& finding) {
  // These come of what the function never does, whichever of its instructions ran first.
  if (finding.code == "frame-skipped" || finding.code == "missing-rows" ||
      finding.code == "wrong-location" || finding.severity == Severity::warning) {
    return "any";
  }
  const bool is_of_chain = finding.code == "frame-lost";
  const auto name = is_of_chain ? name_chain_change : name_frame_change;
  // A chain that was whole on entry may have been cut further on, by a loop that only some runs
  // take.
  const bool is_cut_inside = is_of_chain && !function.executed.empty() &&
                             function.executed.begin()->first != finding.offsets.front();
  const std::span before(instructions.begin(),
                         is_cut_inside
                             ? instructions.end()
                             : std::ranges::lower_bound(instructions, finding.offsets.front()));
  for (const std::uint64_t offset : before | std::views::reverse) {
    const std::optional<Instruction> instruction = function.decode(decoder, offset);
    if (instruction && instruction->flow == Flow::next && !name(abi, *instruction).empty()) {
      return name(abi, *instruction);
    }
  }
  return "entry";
}

} // namespace

void add_patterns(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                  std::span<Finding> findings) {
  const std::vector<std::uint64_t> instructions =
      findings.empty() ? std::vector<std::uint64_t>{} : instruction_offsets(abi, decoder, function);
  for (Finding& finding : findings) {
    if (!finding.offsets.empty()) {
      finding.pattern = pattern_of(abi, decoder, function, instructions, finding);
    }
  }
}

} // namespace jitrig
