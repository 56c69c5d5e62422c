// Sees the pattern in a function's wrong register rules: a swap, a reversed order, another
// numbering.

#include "harness/explain/cause.hpp"
#include "harness/explain/coverage.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

using RuleKind = RegisterRule::Kind;

/// One declared rule for one column, wherever it is wrong.
struct WrongRule {
  Column column = no_slot;
  RegisterRule declared{};
  std::optional<RegisterRule> actual{};
  Symptoms symptoms{};

  bool is_absent() const { return declared.kind == RuleKind::same_value; }
  bool is_saved() const { return actual && actual->kind == RuleKind::offset; }
  bool is_misplaced() const {
    return declared.kind == RuleKind::offset && is_saved() && declared.value != actual->value;
  }
};

using WrongRules = std::vector<WrongRule>;

/// In the order of their columns.
WrongRules gather_rules(const Symptoms& symptoms) {
  WrongRules rules;
  for (const Symptom& symptom : symptoms) {
    const Mismatch& mismatch = *symptom.mismatch;
    auto rule = std::ranges::find_if(rules, [&](const WrongRule& known) {
      return known.column > mismatch.column ||
             (known.column == mismatch.column && known.declared == mismatch.declared);
    });
    if (rule == rules.end() || rule->column != mismatch.column) {
      rule = rules.insert(rule, {mismatch.column, mismatch.declared});
    }
    // The slot says more than "still in its register", which holds only in a prologue or epilogue.
    if (!rule->is_saved() && mismatch.actual) {
      rule->actual = mismatch.actual;
    }
    rule->symptoms.push_back(symptom);
  }
  return rules;
}

template <typename Predicate> WrongRules take_rules(WrongRules& from, Predicate matches) {
  WrongRules taken;
  std::ranges::copy_if(from, std::back_inserter(taken), matches);
  std::erase_if(from, matches);
  return taken;
}

SlotMask columns_of(const WrongRules& rules) {
  SlotMask columns = 0;
  for (const WrongRule& rule : rules) {
    columns |= slot_bit(rule.column);
  }
  return columns;
}

std::string slot_name(std::int64_t offset) { return fmt::format("CFA{:+}", offset); }

class RegisterDiagnosis {
public:
  RegisterDiagnosis(const Abi& abi, const Symptoms& symptoms)
      : abi_(abi), rules_(gather_rules(symptoms)) {}

  std::vector<Cause> explain() {
    explain_numbering();
    explain_absent_rules();
    explain_reversals();
    explain_swaps();
    explain_slots();
    explain_the_rest();
    return std::move(causes_);
  }

private:
  void add(std::string code, std::string message, const WrongRules& rules) {
    Cause cause{std::move(code), std::move(message)};
    for (const WrongRule& rule : rules) {
      cause.symptoms.insert(cause.symptoms.end(), rule.symptoms.begin(), rule.symptoms.end());
    }
    causes_.push_back(std::move(cause));
  }

  std::string name(Column column) const { return name_registers(abi_, slot_bit(column)); }
  /// With the registers between them that are as wrong, although their values never showed it.
  std::string names_of_unruled(const WrongRules& rules) const {
    const Evidence& evidence = *rules.front().symptoms.back().evidence;
    SlotMask columns = columns_of(rules);
    for (const RegisterRule& saved : evidence.truth->rules) {
      const Slot slot = abi_.slot_of(saved.reg);
      if (rules.front().column < slot && slot < rules.back().column &&
          rules.back().column != return_address_column &&
          evidence.declared->rule_for(slot) == nullptr) {
        columns |= slot_bit(slot);
      }
    }
    return name_registers(abi_, columns);
  }
  std::string names(const WrongRules& rules) const {
    return name_registers(abi_, columns_of(rules));
  }
  bool is_floating(Column column) const {
    return column < abi_.registers.size() && abi_.registers[column].kind == RegisterClass::floating;
  }

  std::string where(const RegisterRule& rule) const {
    switch (rule.kind) {
    case RuleKind::offset:
      // The distance to a context on the heap would differ in every run.
      return fits_signed(rule.value, 28) ? "at " + slot_name(rule.value)
                                         : "saved outside the stack";
    case RuleKind::val_offset:
      return "equal to " + slot_name(rule.value);
    case RuleKind::in_register:
      return "in " + abi_.register_name(static_cast<DwarfRegister>(rule.value));
    case RuleKind::same_value:
      return "in its register";
    case RuleKind::undefined:
      return "undefined";
    case RuleKind::expression:
    case RuleKind::val_expression:
      break;
    }
    return "where its expression leads";
  }

  /// The numbers in a row that have a slot, although no frame needs to preserve them.
  std::vector<RegisterRule> stray_rules(const Row& row) const {
    std::vector<RegisterRule> strays;
    for (const RegisterRule& rule : row.rules) {
      const Slot slot = abi_.slot_of(rule.reg);
      const OtherRegister* other = abi_.find_other_register(rule.reg);
      const bool is_preserved = slot != no_slot
                                    ? abi_.registers[slot].callee_saved
                                    : other != nullptr && (other->callee_saved || other->whole);
      if (rule.kind == RuleKind::offset && !is_preserved && rule.reg != row.return_column) {
        strays.push_back(rule);
      }
    }
    return strays;
  }

  /// The number that the row gives in place of this register's own, if it seems to.
  std::optional<DwarfRegister> number_given(const WrongRule& wrong) const {
    if (!wrong.is_absent() || !wrong.is_saved()) {
      return std::nullopt;
    }
    const Evidence& evidence = *wrong.symptoms.back().evidence;
    const Row& row = evidence.declared->row();
    const std::vector<RegisterRule> strays = stray_rules(row);
    // A run of strays as long as a run of saved registers with no rules is that run, renumbered,
    // even if its slots are wrong as well.
    const auto lacks_rule = [&](DwarfRegister reg) {
      return evidence.truth->find_rule(reg) != nullptr && row.find_rule(reg) == nullptr;
    };
    const auto is_stray = [&](DwarfRegister reg) {
      return std::ranges::count(strays, reg, &RegisterRule::reg) != 0;
    };
    const auto run_of = [](DwarfRegister reg, const auto& belongs) {
      std::pair run{reg, reg + 1};
      for (; run.first > 0 && belongs(run.first - 1); --run.first) {
      }
      for (; belongs(run.second); ++run.second) {
      }
      return run;
    };
    const auto [first, end] = run_of(wrong.declared.reg, lacks_rule);
    for (const RegisterRule& stray : strays) {
      const auto [stray_first, stray_end] = run_of(stray.reg, is_stray);
      if (end - first > 2 && end - first == stray_end - stray_first) {
        return stray_first + (wrong.declared.reg - first);
      }
    }
    const auto same_slot = std::ranges::find(strays, wrong.actual->value, &RegisterRule::value);
    return same_slot != strays.end() ? std::optional(same_slot->reg) : std::nullopt;
  }

  void explain_numbering() {
    std::map<std::int64_t, WrongRules> by_shift;
    for (const WrongRule& rule :
         take_rules(rules_, [&](const WrongRule& one) { return number_given(one).has_value(); })) {
      by_shift[std::int64_t{*number_given(rule)} - rule.declared.reg].push_back(rule);
    }
    for (auto& [shift, group] : by_shift) {
      DwarfRegister first = group.front().declared.reg;
      DwarfRegister last = group.back().declared.reg;
      // Neighbours that kept their values are misnumbered all the same.
      const Evidence& evidence = *group.front().symptoms.back().evidence;
      const auto is_alike = [&, by = shift](DwarfRegister reg) {
        const Row& row = evidence.declared->row();
        return evidence.truth->find_rule(reg) != nullptr && row.find_rule(reg) == nullptr &&
               std::ranges::count(stray_rules(row), reg + by, &RegisterRule::reg) != 0;
      };
      for (; is_alike(first - 1); --first) {
      }
      for (; is_alike(last + 1); ++last) {
      }
      SlotMask columns = columns_of(group);
      for (DwarfRegister reg = first; reg <= last; ++reg) {
        columns |= is_alike(reg) ? slot_bit(abi_.slot_of(reg)) : 0;
      }
      const std::string message =
          first == last
              ? fmt::format("{} is called register {}, not {}", names(group), first + shift, first)
              : fmt::format("{} are numbered {}-{}, not {}-{}", name_registers(abi_, columns),
                            first + shift, last + shift, first, last);
      // The register that really has the number is then wrong too, for the same reason.
      const std::int64_t given = first + shift;
      std::ranges::copy(take_rules(rules_,
                                   [&](const WrongRule& other) {
                                     return other.declared.reg == given &&
                                            other.declared.reg == abi_.stack_pointer;
                                   }),
                        std::back_inserter(group));
      add("wrong-register-number", message, group);
    }
  }

  void explain_absent_rules() {
    for (const bool floating : {false, true}) {
      const WrongRules group = take_rules(rules_, [&](const WrongRule& rule) {
        return rule.is_absent() && is_floating(rule.column) == floating;
      });
      if (group.size() == 1) {
        const WrongRule& rule = group.front();
        add("missing-rule",
            fmt::format("{} has no rule, but is {}", name(rule.column),
                        rule.actual ? where(*rule.actual) : "overwritten"),
            group);
      } else if (!group.empty()) {
        add("missing-rule",
            fmt::format("{} have no rules, but are saved and overwritten", names_of_unruled(group)),
            group);
      }
    }
  }

  void explain_reversals() {
    for (const bool floating : {false, true}) {
      const auto belongs = [&](const WrongRule& rule) {
        return rule.is_misplaced() && rule.column < abi_.registers.size() &&
               is_floating(rule.column) == floating;
      };
      // In a reversed run of slots, each register's declared and true offsets have the same sum.
      std::map<std::int64_t, std::size_t> count_by_sum;
      for (const WrongRule& rule : rules_) {
        count_by_sum[belongs(rule) ? rule.declared.value + rule.actual->value : 0] +=
            belongs(rule) ? 1 : 0;
      }
      for (const auto& [sum, count] : count_by_sum) {
        if (count > 2) {
          const std::int64_t wanted = sum;
          const WrongRules group = take_rules(rules_, [&](const WrongRule& rule) {
            return belongs(rule) && rule.declared.value + rule.actual->value == wanted;
          });
          add("swapped-registers",
              fmt::format("{} are in reverse order: {}", names(group),
                          describe_slot(group.front())),
              group);
        }
      }
    }
  }

  void explain_swaps() {
    for (std::size_t index = 0; index < rules_.size();) {
      // Follow "my declared slot is really yours" until it comes back.
      SlotMask cycle = 0;
      const WrongRule* rule = &rules_[index];
      while (rule != nullptr && rule->is_misplaced() && (cycle & slot_bit(rule->column)) == 0) {
        cycle |= slot_bit(rule->column);
        const auto owner = std::ranges::find_if(rules_, [&](const WrongRule& other) {
          return other.is_misplaced() && other.actual->value == rule->declared.value;
        });
        rule = owner != rules_.end() ? &*owner : nullptr;
      }
      if (rule != &rules_[index] || cycle == 0) {
        ++index;
        continue;
      }
      const WrongRules group = take_rules(rules_, [&](const WrongRule& one) {
        return one.is_misplaced() && (cycle & slot_bit(one.column)) != 0;
      });
      add("swapped-registers",
          names(group) +
              (std::popcount(cycle) == 2 ? " are swapped" : " are in each other's slots"),
          group);
      index = 0;
    }
  }

  std::string describe_slot(const WrongRule& rule) const {
    return fmt::format("{} is at {}, not {}", name(rule.column), slot_name(rule.actual->value),
                       slot_name(rule.declared.value));
  }

  std::string describe_occupant(const WrongRule& rule) const {
    const Mismatch& mismatch = *rule.symptoms.back().mismatch;
    if (mismatch.occupant == no_slot) {
      return "";
    }
    return fmt::format(", which holds {}{}", mismatch.occupies_whole ? "" : "part of ",
                       name(mismatch.occupant));
  }

  void explain_slots() {
    std::map<std::int64_t, WrongRules> by_distance;
    for (const WrongRule& rule :
         take_rules(rules_, [](const WrongRule& one) { return one.is_misplaced(); })) {
      by_distance[rule.actual->value - rule.declared.value].push_back(rule);
    }
    for (const auto& [distance, group] : by_distance) {
      const std::string first = describe_slot(group.front());
      add("wrong-slot",
          group.size() == 1 ? first + describe_occupant(group.front())
                            : fmt::format("{} are {} {} than their rules say: {}", names(group),
                                          counted(std::abs(distance), "byte"),
                                          distance < 0 ? "lower" : "higher", first),
          group);
    }
  }

  void explain_the_rest() {
    for (const WrongRule& rule : rules_) {
      std::string message;
      if (rule.actual && rule.actual->kind == RuleKind::same_value) {
        message = fmt::format("{} is in its register, not {}{}", name(rule.column),
                              where(rule.declared), describe_occupant(rule));
      } else if (rule.actual && *rule.actual != rule.declared &&
                 where(*rule.actual) != where(rule.declared)) {
        message = fmt::format("{} is {}, not {}", name(rule.column), where(*rule.actual),
                              where(rule.declared));
      } else if (rule.declared.kind == RuleKind::in_register &&
                 rule.symptoms.front().view == View::from_callee) {
        message = fmt::format("{} is said to be {}, which a callee need not preserve",
                              name(rule.column), where(rule.declared));
      } else {
        message = fmt::format("{} is not {}{}", name(rule.column), where(rule.declared),
                              describe_occupant(rule));
      }
      add("wrong-rule", std::move(message), {rule});
    }
  }

  const Abi& abi_;
  WrongRules rules_;
  std::vector<Cause> causes_;
};

} // namespace

std::vector<Cause> explain_registers(const Abi& abi, const Symptoms& symptoms) {
  return RegisterDiagnosis(abi, symptoms).explain();
}

} // namespace jitrig
