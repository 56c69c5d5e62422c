#include "harness/repro/snapshot.hpp"

#include <algorithm>

namespace jitrig::repro {
namespace {

using RuleKind = RegisterRule::Kind;

constexpr Address replay_stack_base = 0x20000000;
constexpr std::uint64_t kept_alignment = 0x1000;
/// A value up to this far above the frame is taken for a pointer into the stack.
constexpr std::uint64_t stack_reach = std::uint64_t{1} << 20U;

RegisterRule rule_in(const Row& row, DwarfRegister reg) {
  const RegisterRule* rule = row.find_rule(reg);
  return rule != nullptr ? *rule : RegisterRule{reg, RuleKind::same_value};
}

class StateMaker {
public:
  StateMaker(const Target& target, const Snapshot& snapshot)
      : abi_(target.abi), snapshot_(snapshot),
        floating_(target.assembler(0)->roles().floating_saves),
        state_{.replay = {.offset = snapshot.spot.offset},
               .stack = {replay_stack_base + snapshot.stack_address % kept_alignment,
                         snapshot.stack.size() + kept_alignment, snapshot.stack}},
        cfa_(moved(snapshot.caller_sp + static_cast<Address>(abi_.cfa_above_caller_sp))) {}

  ReplayState make() {
    for (std::size_t at = 0; at + abi_.address_size <= snapshot_.stack.size();
         at += abi_.address_size) {
      const auto word = std::span(state_.stack.contents).subspan(at, abi_.address_size);
      store_unsigned(word, moved(load_unsigned(word, abi_.byte_order)), abi_.byte_order);
    }
    for_each_slot(snapshot_.registers.known, [&](Slot slot) {
      if (can_load(abi_.registers[slot])) {
        registers()[abi_.registers[slot].dwarf] = moved(snapshot_.registers.values[slot]);
      }
    });
    registers()[abi_.stack_pointer] = cfa_ - static_cast<Address>(snapshot_.truth.cfa.offset);
    state_.replay.caller[abi_.stack_pointer] = moved(snapshot_.caller_sp);
    for_each_slot(abi_.callee_saved_slots(), [&](Slot slot) { place_saved_register(slot); });
    place_return_address();
    return std::move(state_);
  }

private:
  guest::RegisterValues& registers() { return state_.replay.registers; }

  bool points_into_stack(std::uint64_t value) const {
    return value + static_cast<Address>(abi_.stack_bias) - snapshot_.stack_address < stack_reach;
  }
  std::uint64_t moved(std::uint64_t value) const {
    return points_into_stack(value) ? value - snapshot_.stack_address + state_.stack.address
                                    : value;
  }

  bool can_load(const Register& reg) const {
    return reg.kind == RegisterClass::integer || reg.dwarf == abi_.link_register ||
           (reg.size == 8 && std::ranges::count(floating_, reg.dwarf) != 0);
  }

  /// Whether the replay must leave the register as the call found it. An unwinder that is told to
  /// look elsewhere must not be right by chance, so then it is overwritten.
  bool stays(const RegisterRule& truth, DwarfRegister column, bool holds_value) const {
    return truth.kind == RuleKind::same_value ||
           (holds_value && rule_in(snapshot_.declared, column).kind == RuleKind::same_value);
  }

  void place_saved_register(Slot slot) {
    const Register& reg = abi_.registers[slot];
    const RegisterRule truth = rule_in(snapshot_.truth, reg.dwarf);
    const std::uint64_t real = snapshot_.caller.values[slot];
    std::uint64_t value = 0;
    if (can_load(reg)) {
      // The guest states each value in a DWARF expression, which is only as wide as an address.
      const std::uint64_t marker = 0x5eed00005eed0000 | std::uint64_t{reg.dwarf} << 8U | slot;
      // A wrong CFA may be based on the caller's frame pointer.
      const bool is_needed = truth.kind == RuleKind::same_value && points_into_stack(real);
      value = is_needed ? moved(real) : abi_.wrap(marker) & low_bits(reg.size * 8U);
      state_.replay.caller[reg.dwarf] = value;
    }
    if (stays(truth, reg.dwarf, snapshot_.registers.get(slot) == real)) {
      registers().erase(reg.dwarf);
    }
    const std::uint64_t at = cfa_ + static_cast<Address>(truth.value) - state_.stack.address;
    if (truth.kind == RuleKind::offset && at < snapshot_.stack.size() - reg.size) {
      store_unsigned(std::span(state_.stack.contents).subspan(at, reg.size), value,
                     abi_.byte_order);
    } else if (const auto holder = registers().find(static_cast<DwarfRegister>(truth.value));
               truth.kind == RuleKind::in_register && holder != registers().end()) {
      holder->second = value;
    }
  }

  void place_return_address() {
    const RegisterRule truth = rule_in(snapshot_.truth, abi_.return_column);
    if (truth.kind == RuleKind::offset) {
      state_.replay.return_address_at = cfa_ + static_cast<Address>(truth.value);
    }
    if (const auto link = abi_.link_register) {
      const bool holds_it = snapshot_.registers.get(abi_.slot_of(*link)) == snapshot_.link_value;
      if (stays(truth, snapshot_.declared.return_column, holds_it)) {
        registers().erase(*link);
      }
    }
    for (auto each = registers().begin(); each != registers().end();) {
      if (each->second == snapshot_.link_value && each->first != abi_.link_register) {
        state_.replay.return_address_in.push_back(each->first);
        each = registers().erase(each);
      } else {
        ++each;
      }
    }
  }

  const Abi& abi_;
  const Snapshot& snapshot_;
  std::vector<DwarfRegister> floating_;
  ReplayState state_;
  Address cfa_;
};

} // namespace

ReplayState make_replay_state(const Target& target, const Snapshot& snapshot) {
  return StateMaker(target, snapshot).make();
}

} // namespace jitrig::repro
