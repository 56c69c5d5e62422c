#include "harness/runner/value_watcher.hpp"

#include <utility>

namespace jitrig {

ValueWatcher::ValueWatcher(const Guest& guest, const CallTracker& tracker, Observer& next)
    : ForwardingObserver(next), abi_(guest.target->abi),
      value_slot_(abi_.slot_of(guest.target->assembler(0)->roles().scratch[0])), tracker_(tracker) {
  for (const guest::BuiltFunction& function : guest.functions) {
    for (const guest::Assignment& assignment : function.assignments) {
      assigners_.emplace(function.address + assignment.at,
                         Assigner{&function, assignment.variable});
    }
  }
}

Pace ValueWatcher::on_instruction(Machine& machine, Address pc) {
  if (const std::optional<Gift> done = std::exchange(under_way_, std::nullopt)) {
    values_[done->to] = done->value;
  }
  const Pace pace = next_observer().on_instruction(machine, pc);
  for (auto [each, end] = assigners_.equal_range(abi_.without_mode(pc)); each != end; ++each) {
    const guest::BuiltFunction& function = *each->second.function;
    if (read_readable(machine, function.range()) == function.code) {
      under_way_ = {{tracker_.stack().top().caller_sp, function.address, each->second.variable},
                    abi_.wrap(machine.registers(slot_bit(value_slot_)).values[value_slot_])};
    }
  }
  return pace;
}

std::optional<std::uint64_t> ValueWatcher::value_of(const LiveVariable& variable) const {
  const auto found = values_.find(variable);
  return found != values_.end() ? std::optional(found->second) : std::nullopt;
}

} // namespace jitrig
