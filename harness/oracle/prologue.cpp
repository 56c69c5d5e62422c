#include "harness/oracle/prologue.hpp"

namespace jitrig {
namespace {

/// PowerPC saves some forty registers, an instruction each.
constexpr int max_prologue_instructions = 128;

/// Visits the instructions that surely run from `pc` on. Returns the flow of the one that ends
/// them.
template <typename Visitor>
Flow walk_straight(const SiteCache& sites, Address pc, Memory& memory, Visitor visit) {
  for (int count = 0; count < max_prologue_instructions; ++count) {
    const Instruction instruction = sites.decode(pc, memory);
    if (!instruction.effects_known || instruction.conditional || instruction.predicates != 0) {
      break;
    }
    visit(instruction);
    if (instruction.delay_slot == DelaySlot::always) {
      visit(sites.decode(pc + instruction.size, memory));
    }
    if (instruction.flow != Flow::next && (instruction.flow != Flow::jump || !instruction.target)) {
      return instruction.flow;
    }
    pc = instruction.target.value_or(pc + instruction.size);
  }
  return Flow::next;
}

} // namespace

bool saves_for_caller(const SiteCache& sites, Address entry, Memory& memory) {
  SlotMask stored = 0;
  SlotMask written = 0;
  const Flow end = walk_straight(sites, entry, memory, [&](const Instruction& instruction) {
    for (const Effect& effect : instruction.effects) {
      stored |= effect.kind == Effect::Kind::store ? slot_bit(effect.from) : 0;
      written |= slot_bit(effect.to);
    }
  });
  return end == Flow::ret && (stored & ~written & sites.instances().preserved()) != 0;
}

std::vector<Provenance::Home> opening_saves(const SiteCache& sites, const Activation& frame,
                                            Memory& memory) {
  const Abi& abi = sites.abi();
  const Slot sp = abi.slot_of(abi.stack_pointer);
  const Slot usual_link = abi.slot_of(abi.link_register);
  Knowledge known;
  known.start(abi, sites.instances().preserved(),
              frame.has_own_link ? frame.call_site->link : usual_link, frame.caller_sp);
  RegisterSet registers;
  registers.set(sp, frame.caller_sp - static_cast<Address>(abi.pushed_by_call()));
  walk_straight(sites, frame.entry_site->pc, memory, [&](const Instruction& instruction) {
    known.provenance.apply(abi, instruction, registers, false, false);
    advance_registers(abi, instruction, false, registers);
  });
  return known.provenance.homes();
}

void advance_registers(const Abi& abi, const Instruction& instruction, bool maybe,
                       RegisterSet& registers) {
  // All effects read the state before the instruction.
  std::array<std::uint64_t, max_slots> results;
  SlotMask written = instruction.effects_known ? 0 : all_slots;
  SlotMask worked_out = 0;
  for (const Effect& effect : instruction.effects) {
    written |= slot_bit(effect.to);
    const bool is_sum = effect.kind == Effect::Kind::add_constant && registers.has(effect.from);
    if (effect.to != no_slot && !maybe && (is_sum || effect.kind == Effect::Kind::set_constant)) {
      results[effect.to] = ((is_sum ? registers.values[effect.from] : 0) +
                            static_cast<std::uint64_t>(effect.value)) &
                           low_bits(abi.registers[effect.to].size * 8U);
      worked_out |= slot_bit(effect.to);
    }
  }
  registers.known &= ~written;
  for_each_slot(worked_out, [&](Slot slot) { registers.set(slot, results[slot]); });
}

} // namespace jitrig
