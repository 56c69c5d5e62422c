#include "harness/unwind/cfi/dialects.hpp"

#include <algorithm>
#include <fmt/core.h>

namespace jitrig {
namespace {

bool is_read_by_thrower(const ReaderProfile& profile, const Abi& abi, const Row& row,
                        const RegisterRule& rule) {
  // libgcc takes "undefined" for the end of the stack, and otherwise for "unchanged".
  if (rule.kind == RegisterRule::Kind::undefined) {
    return rule.reg == row.return_column || !profile.takes(Dialect::undefined_but_kept);
  }
  if (!abi.split_column) {
    return true;
  }
  const auto whole_of = [&](DwarfRegister reg) {
    const OtherRegister* part = abi.find_other_register(reg);
    return part != nullptr ? part->whole.value_or(reg) : reg;
  };
  return whole_of(rule.reg) != whole_of(abi.split_column->in_debug_frame) ||
         std::ranges::count(abi.split_column->in_eh_frame, rule.reg) != 0;
}

std::string why_libgcc_cannot_land(const Abi& abi, const Row& row) {
  if (row.signal_frame) {
    return "";
  }
  for (const RegisterRule& rule : row.rules) {
    const bool is_cfa = rule.kind == RegisterRule::Kind::val_offset && rule.value == 0;
    if (rule.reg == abi.stack_pointer && abi.stack_bias != 0 && !is_cfa) {
      return "the stack pointer has a rule, whose value libgcc takes for the CFA, bias and all";
    }
    // Where a double is a pair of registers, libgcc restores each by its own rule.
    const Slot slot = abi.slot_of(rule.reg);
    const std::optional<int> apart = abi.high_word_offset(rule.reg);
    if (apart && abi.registers[slot].callee_saved && rule.kind == RegisterRule::Kind::offset) {
      const RegisterRule high{rule.reg + 1, rule.kind, rule.value + *apart};
      if (std::ranges::count(row.rules, high) == 0) {
        return fmt::format("the high word of {} is at CFA{:+}, but {} has no rule that says so",
                           abi.registers[slot].name, high.value, abi.register_name(high.reg));
      }
    }
  }
  return "";
}

} // namespace

std::string why_refused(const ReaderProfile& profile, const Abi& abi, const Row& row, bool lands) {
  if (const std::string dialect = refused_dialect(profile, abi, row); !dialect.empty()) {
    return fmt::format("{} does not take {}", profile.name, dialect);
  }
  return lands && profile.lands_by_columns ? why_libgcc_cannot_land(abi, row) : "";
}

void read_as(const ReaderProfile& profile, const Cie& cie, Row& row) {
  const Reader reader = profile.role;
  const Abi& abi = *cie.section->abi;
  if (reader == Reader::exceptions) {
    std::erase_if(row.rules, [&](const RegisterRule& rule) {
      return !is_read_by_thrower(profile, abi, row, rule);
    });
    if (row.return_address_signed) {
      row.authentication = cie.uses_second_key ? Signing::second_key : Signing::first_key;
    }
  } else if (reader == Reader::debugger && abi.split_column && cie.section->is_eh_frame) {
    std::erase_if(row.rules, [&](const RegisterRule& rule) {
      return rule.reg == abi.split_column->in_debug_frame;
    });
  }
  const bool is_entry_cfa = row.cfa == CfaRule{abi.stack_pointer, abi.entry_cfa_offset()};
  if (abi.stack_pointer_needs_rule && !is_entry_cfa &&
      row.find_rule(abi.stack_pointer) == nullptr) {
    row.rules.insert(std::ranges::lower_bound(row.rules, abi.stack_pointer, {}, &RegisterRule::reg),
                     {abi.stack_pointer, RegisterRule::Kind::same_value});
  }
}

} // namespace jitrig
