#include "harness/explain/parameter_checks.hpp"

#include "harness/object/parameters.hpp"
#include "harness/oracle/calls/provenance.hpp"
#include "harness/support/sorted.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// The state before one instruction of an opening.
struct Moment {
  std::uint64_t offset = 0;
  RegisterSet registers{};
  Instruction instruction{};
};

struct FrameStore {
  std::size_t moment = 0;
  AddressRange range{};
  std::optional<std::uint64_t> value{};
};

/// One activation, as far as it stayed in its function.
class Replay {
public:
  Replay(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
         const record::Opening& opening)
      : cfa(opening.cfa) {
    RegisterSet registers;
    auto value = opening.values.begin();
    unsigned predicated = 0;
    for (const record::Opening::Step& step : opening.steps) {
      for_each_slot(step.changed, [&](Slot slot) {
        registers.set(slot, value != opening.values.end() ? *value++ : 0);
      });
      std::optional<Instruction> instruction = function.decode(decoder, step.offset);
      if (!instruction || !instruction->effects_known ||
          may_have_left(abi, function, step.offset)) {
        break;
      }
      note_stores(abi, *instruction, registers, instruction->conditional || predicated != 0);
      predicated = instruction->predicates != 0 ? instruction->predicates
                                                : predicated - std::min(predicated, 1U);
      moments.push_back({step.offset, registers, std::move(*instruction)});
    }
  }

  /// The index of the call that has just returned there, if one has.
  std::optional<std::size_t> call_before(const Abi& abi, std::size_t index) const {
    const std::size_t distance = abi.has_delay_slots ? 2 : 1;
    return index >= distance && moments[index - distance].instruction.flow == Flow::call
               ? std::optional(index - distance)
               : std::nullopt;
  }

  Address cfa;
  std::vector<Moment> moments;
  std::vector<FrameStore> stores;

private:
  /// As for a cold part, which is another function to us, and may have done anything.
  bool may_have_left(const Abi& abi, const FunctionRecord& function, std::uint64_t next) const {
    const std::size_t distance = abi.has_delay_slots ? 2 : 1;
    if (moments.size() < distance) {
      return false;
    }
    const Moment& before = moments[moments.size() - distance];
    const Instruction& branch = before.instruction;
    return branch.flow == Flow::jump && branch.target &&
           !function.range.contains(abi.without_mode(*branch.target)) &&
           next != before.offset + branch.size_with_delay_slot(abi);
  }

  void note_stores(const Abi& abi, const Instruction& instruction, const RegisterSet& registers,
                   bool may_be_skipped) {
    for (const Effect& effect : instruction.effects) {
      const auto address = effect.kind == Effect::Kind::store
                               ? effect_address(abi, effect, registers)
                               : std::nullopt;
      if (address) {
        stores.push_back({moments.size(), range_from(*address, effect.size),
                          may_be_skipped ? std::nullopt : registers.get(effect.from)});
      }
    }
  }
};

class ParameterCheck {
public:
  ParameterCheck(const Abi& abi, const FunctionRecord& function, const Parameters& parameters,
                 const Parameter& parameter, std::vector<Finding>& findings)
      : abi_(abi), function_(function), statements_(parameters.statements), parameter_(parameter),
        findings_(findings), first_finding_(findings.size()) {}

  void check(const Replay& replay) {
    std::optional<std::uint64_t> first_value;
    Slot overwritten = no_slot; // By a callee, and since then said to hold the parameter.
    for (std::size_t index = 0; index < replay.moments.size(); ++index) {
      const Moment& now = replay.moments[index];
      const ParameterPlace* place = place_at(now);
      const Slot slot = place != nullptr && place->kind == ParameterPlace::Kind::in_register
                            ? abi_.slot_of(place->reg)
                            : no_slot;
      if (slot == no_slot || slot != overwritten || writes(replay.moments[index - 1], slot)) {
        overwritten =
            slot != no_slot && was_overwritten_by_callee(replay, index, *place) ? slot : no_slot;
      }
      if (place == nullptr || !is_stop(now)) {
        continue;
      }
      if (overwritten != no_slot) {
        report(now, fmt::format("is said to be in {}, which a callee has overwritten",
                                abi_.register_name(place->reg)));
        continue;
      }
      if (is_never_written(replay, index, *place)) {
        report(now, "is said to be in a slot that the frame never writes");
        continue;
      }
      const std::optional<std::uint64_t> value = value_at(replay, index, *place);
      if (parameter_.is_const && value && first_value && value != first_value) {
        report(now, "is const, but its location gives another value than before");
      }
      first_value = first_value ? first_value : value;
    }
  }

private:
  static bool writes(const Moment& moment, Slot slot) {
    return std::ranges::count(moment.instruction.effects, slot, &Effect::to) != 0;
  }

  /// Compilers are exact only where a debugger stops for a line. To them a call and its restoring
  /// of the TOC are one instruction, as are a branch and its delay slot.
  bool is_stop(const Moment& moment) const {
    return moment.instruction.delay_slot == DelaySlot::none &&
           std::ranges::binary_search(statements_, function_.range.begin + moment.offset);
  }

  const ParameterPlace* place_at(const Moment& moment) const {
    const auto place = std::ranges::find_if(parameter_.places, [&](const ParameterPlace& each) {
      return each.range.contains(function_.range.begin + moment.offset);
    });
    return place != parameter_.places.end() ? &*place : nullptr;
  }

  /// Nothing unless it is in memory.
  std::optional<AddressRange> slot_at(const Replay& replay, std::size_t index,
                                      const ParameterPlace& place) const {
    const std::optional<Address> base =
        place.kind == ParameterPlace::Kind::from_cfa ? replay.cfa
        : place.kind == ParameterPlace::Kind::from_register
            ? replay.moments[index].registers.get(abi_.slot_of(place.reg))
            : std::nullopt;
    if (!base) {
      return std::nullopt;
    }
    return range_from(abi_.wrap(*base + static_cast<Address>(place.offset)), parameter_.size);
  }

  std::optional<std::uint64_t> value_at(const Replay& replay, std::size_t index,
                                        const ParameterPlace& place) const {
    std::optional<std::uint64_t> value;
    if (place.kind == ParameterPlace::Kind::in_register) {
      value = replay.moments[index].registers.get(abi_.slot_of(place.reg));
    } else if (const std::optional<AddressRange> slot = slot_at(replay, index, place)) {
      for (const FrameStore& store : replay.stores) {
        if (store.moment < index && store.range.overlaps(*slot)) {
          value = store.range == *slot ? store.value : std::nullopt;
        }
      }
    }
    return value ? std::optional(*value & low_bits(parameter_.size * 8U)) : std::nullopt;
  }

  /// A result may be the parameter's new value, as in `n = f(n)`. A private convention may return
  /// one in any register.
  bool may_hold_result(DwarfRegister reg) const {
    return reg == abi_.result_register || reg == abi_.result_register + 1 ||
           abi_.argument_registers.empty() || function_.given_up != 0;
  }

  bool was_overwritten_by_callee(const Replay& replay, std::size_t index,
                                 const ParameterPlace& place) const {
    const std::optional<std::size_t> call = replay.call_before(abi_, index);
    const Slot slot = abi_.slot_of(place.reg);
    if (!call || abi_.registers[slot].callee_saved || may_hold_result(place.reg)) {
      return false;
    }
    const ParameterPlace* before = place_at(replay.moments[*call]);
    const auto writes_it = [&](const Moment& moment) { return writes(moment, slot); };
    return before != nullptr && before->kind == place.kind && before->reg == place.reg &&
           std::ranges::none_of(std::span(replay.moments).subspan(*call, index - *call),
                                writes_it) &&
           value_at(replay, *call, place) != value_at(replay, index, place);
  }

  bool is_never_written(const Replay& replay, std::size_t index,
                        const ParameterPlace& place) const {
    // An opening that was cut short may have missed a store that comes just after the prologue.
    constexpr std::size_t enough_to_tell = 64;
    const std::optional<AddressRange> slot = slot_at(replay, index, place);
    const Address sp = replay.moments[index].registers.values[abi_.slot_of(abi_.stack_pointer)];
    // Above its own frame, the caller may have written it.
    const AddressRange frame{sp + static_cast<Address>(abi_.stack_bias) - abi_.red_zone,
                             replay.cfa - static_cast<Address>(abi_.entry_cfa_offset()) +
                                 static_cast<Address>(abi_.stack_bias)};
    return slot && frame.begin <= slot->begin && slot->end <= frame.end &&
           (replay.moments.back().instruction.flow == Flow::ret ||
            replay.moments.size() - index > enough_to_tell) &&
           std::ranges::none_of(
               replay.stores, [&](const FrameStore& store) { return store.range.overlaps(*slot); });
  }

  void report(const Moment& moment, const std::string& fault) {
    const std::string message = fmt::format("the parameter '{}' {}", parameter_.name, fault);
    auto same = std::ranges::find(findings_.begin() + static_cast<std::ptrdiff_t>(first_finding_),
                                  findings_.end(), message, &Finding::message);
    if (same == findings_.end()) {
      same = findings_.insert(same, {.code = "wrong-location",
                                     .severity = Severity::object,
                                     .function = function_.name,
                                     .message = message,
                                     .readers = reader_names(reader_bit(Reader::debugger))});
    }
    insert_in_order(same->offsets, moment.offset);
  }

  const Abi& abi_;
  const FunctionRecord& function_;
  const std::vector<Address>& statements_;
  const Parameter& parameter_;
  std::vector<Finding>& findings_;
  std::size_t first_finding_;
};

} // namespace

std::size_t check_parameters(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                             std::vector<Finding>& findings) {
  const std::unique_ptr<Parameters> parameters =
      function.openings.empty() ? nullptr
                                : function.unit->object.parameters_at(function.range.begin);
  if (!parameters) {
    return 0;
  }
  std::vector<Replay> replays;
  for (const record::Opening& opening : function.openings) {
    replays.emplace_back(abi, decoder, function, opening);
  }
  for (const Parameter& parameter : parameters->all) {
    ParameterCheck check(abi, function, *parameters, parameter, findings);
    for (const Replay& replay : replays) {
      check.check(replay);
    }
  }
  return parameters->all.size();
}

} // namespace jitrig
