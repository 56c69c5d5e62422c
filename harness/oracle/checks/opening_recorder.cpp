#include "harness/oracle/checks/opening_recorder.hpp"

namespace jitrig {

OpeningRecorder::OpeningRecorder(const Abi& abi, Scribe& scribe) : abi_(abi), scribe_(scribe) {
  for (std::size_t slot = 0; slot < abi.registers.size(); ++slot) {
    const bool is_integer = abi.registers[slot].kind == RegisterClass::integer;
    integers_ |= is_integer ? slot_bit(static_cast<Slot>(slot)) : 0;
  }
}

void OpeningRecorder::close(std::size_t depth) {
  for (; !unsent_.empty() && unsent_.back().depth >= depth; unsent_.pop_back()) {
    scribe_.write(std::move(unsent_.back().opening));
  }
}

bool OpeningRecorder::step(const Site& site, const CallStack& stack, Machine& machine) {
  Instance& instance = *site.instance;
  if (instance.opening_budget <= 0) {
    return false;
  }
  const Activation& frame = stack.top();
  const Id id = scribe_.announce(instance, machine);
  const Address cfa = frame.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp);
  const std::uint64_t offset = abi_.without_mode(site.pc) - instance.range.begin;
  close(stack.depth() + 1);
  const bool goes_on = !unsent_.empty() && unsent_.back().depth == stack.depth() &&
                       unsent_.back().opening.instance == id && unsent_.back().opening.cfa == cfa &&
                       !site.starts_function;
  const bool starts = site.starts_function && frame.kind == Truth::Kind::called;
  if (!goes_on) {
    close(stack.depth());
  }
  if (starts) {
    unsent_.push_back({.depth = stack.depth(), .opening = {id, cfa}});
  }
  if (goes_on || starts) {
    Unsent& unsent = unsent_.back();
    const RegisterSet& now = machine.registers(integers_);
    record::Opening::Step& step = unsent.opening.steps.emplace_back(record::Opening::Step{offset});
    for_each_slot(now.known & integers_, [&](Slot slot) {
      if (unsent.registers.get(slot) != now.values[slot]) {
        step.changed |= slot_bit(slot);
        unsent.opening.values.push_back(now.values[slot]);
        unsent.registers.set(slot, now.values[slot]);
      }
    });
  }
  instance.opening_budget -= starts ? budget / 5 : 1;
  // A return ends it. Waiting for the next instruction would lose it if the process is killed.
  const bool is_spent = instance.opening_budget <= 0;
  if (is_spent || site.flow == Flow::ret) {
    close(stack.depth());
  }
  return is_spent;
}

} // namespace jitrig
