#include "harness/explain/conventions.hpp"

#include "harness/oracle/prologue.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

struct SeenSave {
  Slot column = no_slot;
  std::int64_t offset = 0;     ///< From the CFA.
  bool is_left_behind = false; ///< In dead stack, by code that then jumped here.

  auto operator<=>(const SeenSave&) const = default;
};

std::set<SeenSave> saves_seen_in(const Abi& abi, const FunctionRecord& function) {
  std::set<SeenSave> saves;
  for (const auto& [where, evidence] : function.evidence) {
    for (const Mismatch& mismatch : evidence.mismatches) {
      const std::optional<RegisterRule>& save = mismatch.actual;
      if (save && save->kind == RegisterRule::Kind::offset && mismatch.column != no_slot) {
        saves.insert({mismatch.column, save->value,
                      where.offset == 0 && evidence.truth &&
                          save->value < abi.stack_bias - evidence.truth->cfa.offset});
      }
    }
  }
  return saves;
}

/// Follows a run of instructions that may end a function, for what it loads and then leaves alone.
/// Spilled data is loaded too, but to be used.
class Epilogue {
public:
  explicit Epilogue(const Abi& abi) : abi_(abi), sp_(abi.slot_of(abi.stack_pointer)) { start(); }

  void start() {
    unused_ = 0;
    registers_ = {};
    rebase();
  }

  void step(const Instruction& instruction) {
    SlotMask loaded = 0;
    for (const Effect& effect : instruction.effects) {
      unused_ &= ~(slot_bit(effect.to) | slot_bit(effect.from) | slot_bit(effect.base) |
                   slot_bit(effect.index));
      if (effect.kind == Effect::Kind::load && effect.to != no_slot) {
        loaded |= slot_bit(effect.to);
        sources_[effect.to] = effect_address(abi_, effect, registers_).value_or(0);
      }
    }
    unused_ |= loaded;
    sp_before_ = registers_.values[sp_];
    advance_registers(abi_, instruction, false, registers_);
    rebase();
  }

  SlotMask unused() const { return unused_; }

  /// After a return: those that came from the slot in which execution showed them to be saved.
  SlotMask reloads(const std::set<SeenSave>& saves) const {
    const Address cfa =
        sp_before_ + static_cast<Address>(abi_.pushed_by_call() + abi_.cfa_above_caller_sp);
    SlotMask reloaded = 0;
    SlotMask left_behind = 0;
    for (const SeenSave& save : saves) {
      if (abi_.wrap(cfa + static_cast<Address>(save.offset)) == sources_[save.column]) {
        (save.is_left_behind ? left_behind : reloaded) |= unused_ & slot_bit(save.column);
      }
    }
    return reloaded & ~left_behind;
  }

private:
  /// Only distances matter, so a pointer that is not known gets a value that is far from the rest.
  void rebase() {
    constexpr Address apart = Address{1} << 24U;
    for (const Slot slot : {sp_, abi_.slot_of(abi_.frame_pointer)}) {
      if (!registers_.has(slot)) {
        base_ = abi_.wrap(base_ + apart);
        registers_.set(slot, base_);
      }
    }
  }

  const Abi& abi_;
  Slot sp_;
  RegisterSet registers_;
  Address base_ = 0;
  Address sp_before_ = 0;
  SlotMask unused_ = 0;
  std::array<Address, max_slots> sources_{};
};

} // namespace

void Conventions::learn(const FunctionRecord& function) {
  const Habits& habits = function.habits;
  if (const SlotMask changed = habits.clobbered & ~habits.gives_pc & function.preserved) {
    Convention& convention = by_producer_[function.unit->producer()];
    convention.given_up |= changed;
    convention.witnesses.insert(function.name);
  }
}

SlotMask Conventions::given_up(const FunctionRecord& function) const {
  const auto convention = by_producer_.find(function.unit->producer());
  return function.habits.clobbered |
         (convention != by_producer_.end() ? convention->second.given_up : 0);
}

void Conventions::report_once(std::vector<Finding>& findings) const {
  for (const auto& [producer, convention] : by_producer_) {
    const auto is_of_producer = [&, &name = producer](const Finding& finding) {
      return finding.code == register_not_preserved && finding.producer == name;
    };
    const std::set<std::string>& witnesses = convention.witnesses;
    const auto shown = std::ranges::find_if(findings, [&](const Finding& finding) {
      return is_of_producer(finding) && witnesses.contains(finding.function);
    });
    const auto first =
        shown != findings.end() ? shown : std::ranges::find_if(findings, is_of_producer);
    if (first == findings.end()) {
      continue;
    }
    Finding kept = *first;
    const std::size_t count = std::erase_if(findings, is_of_producer);
    if (count > 1 || !witnesses.contains(kept.function)) {
      std::vector<std::string> names;
      std::ranges::transform(witnesses, std::back_inserter(names), demangled);
      kept.message = fmt::format(
          "code from {} does not preserve {}, which the ABI asks of a callee; the returns of {} "
          "show that",
          producer, name_registers(abi_, convention.given_up), join_first(names, 3));
      kept.registers = {};
      for_each_slot(convention.given_up,
                    [&](Slot slot) { kept.registers.push_back(name_column(abi_, slot)); });
    }
    findings.push_back(std::move(kept));
  }
}

std::string describe_clobbering(const Abi& abi, SlotMask registers) {
  return fmt::format("it returns with {} changed, which the ABI says a callee preserves",
                     name_registers(abi, registers));
}

SlotMask restored_for_caller(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                             const std::vector<std::uint64_t>& instructions) {
  SlotMask restored = 0;
  Epilogue epilogue(abi);
  const std::set<SeenSave> saves = saves_seen_in(abi, function);
  for (const std::uint64_t offset : instructions) {
    const Instruction instruction = function.decode(decoder, offset).value_or(Instruction{});
    epilogue.step(instruction);
    const bool is_tail_call =
        instruction.flow == Flow::jump &&
        !function.range.contains(abi.without_mode(instruction.target.value_or(0)));
    if (instruction.flow == Flow::ret || is_tail_call) {
      restored |= epilogue.unused() & function.habits.restored;
    }
    if (instruction.flow == Flow::ret) {
      restored |= epilogue.reloads(saves);
    }
    if (instruction.flow != Flow::next && !instruction.conditional) {
      epilogue.start();
    }
  }
  return restored;
}

std::string offer_convention(const Abi& abi, const FunctionRecord& function, SlotMask unruled,
                             SlotMask restored) {
  if ((unruled & (restored | ~function.preserved)) != 0) {
    return "";
  }
  std::vector<std::string> kept;
  for_each_slot(function.preserved & ~unruled & ~function.given_up,
                [&](Slot slot) { kept.push_back(abi.registers[slot].name); });
  return fmt::format(
      "--suggest prints the right directives. If no caller relies on {}, say so with "
      "--preserves {}",
      name_registers(abi, unruled),
      shell_quote(escape_glob(function.name) + '=' + join(kept, ",")));
}

} // namespace jitrig
