#include "harness/explain/coverage.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

bool is_checked(const FunctionRecord& function, std::uint64_t offset, View view) {
  const auto found = function.evidence.find({offset, view});
  return found != function.evidence.end() && found->second.checked;
}

/// Of the instruction from either side; null if neither has any.
const Evidence* find_doubted(const FunctionRecord& function, std::uint64_t offset) {
  for (const View view : {View::interrupted, View::from_callee}) {
    const auto found = function.evidence.find({offset, view});
    if (found != function.evidence.end() && found->second.doubt != Doubt::none) {
      return &found->second;
    }
  }
  return nullptr;
}

/// Whether all its visits were held to a row.
bool is_judged(const Abi& abi, const FunctionRecord& function, std::uint64_t offset) {
  // A call's delay slot has the row that its callee sees.
  const bool is_in_slot_of_call =
      abi.has_delay_slots &&
      is_checked(function, offset - abi.instruction_alignment, View::from_callee);
  return (is_checked(function, offset, View::interrupted) ||
          is_checked(function, offset, View::from_callee) || is_in_slot_of_call) &&
         find_doubted(function, offset) == nullptr;
}

/// The registers whose values are nowhere, and that the function is not known to give up.
SlotMask lost_registers(const FunctionRecord& function, const Evidence& evidence) {
  SlotMask lost = 0;
  for (const Mismatch& mismatch : evidence.mismatches) {
    lost |= mismatch.kind == Mismatch::Kind::lost ? slot_bit(mismatch.column) : 0;
  }
  return lost & ~function.given_up;
}

/// For an instruction that is not wrong. A chain says no more than was compared.
bool skips_own_function(const Evidence& evidence) {
  return !evidence.declared->row().follows_chain &&
         std::ranges::any_of(evidence.mismatches, [](const Mismatch& mismatch) {
           return mismatch.kind == Mismatch::Kind::shares_frame || mismatch.skips_caller;
         });
}

/// Empty for an instruction that is proved.
std::string why_unproved(const Abi& abi, const FunctionRecord& function, std::uint64_t offset) {
  if (const Evidence* doubted = find_doubted(function, offset)) {
    return describe(doubted->doubt);
  }
  if (!is_judged(abi, function, offset)) {
    const auto reason = function.unchecked.find(offset);
    return std::string(reason != function.unchecked.end() ? reason->second
                                                          : "no row was held to it");
  }
  const auto stop = function.evidence.find({offset, View::interrupted});
  if (stop != function.evidence.end() && !stop->second.declared) {
    return function.read_rightly.contains(offset) ? "" : "it has no table";
  }
  if (stop != function.evidence.end() && skips_own_function(stop->second)) {
    return "its rows describe the frame that it shares, of which not every register was compared";
  }
  return stop != function.evidence.end() && lost_registers(function, stop->second) != 0
             ? "it has overwritten a register without saving it, and has not returned"
             : "";
}

/// Such as the high word of a double on MIPS o32.
bool has_rule_for_unread_register(const Abi& abi, const FunctionRecord& function) {
  const auto is_unread = [&](const RegisterRule& rule) {
    const OtherRegister* reg = abi.find_other_register(rule.reg);
    const bool is_read = std::ranges::count(abi.saved_vectors, rule.reg, &SavedVector::dwarf) != 0;
    return reg != nullptr && reg->callee_saved && !reg->whole && !is_read &&
           rule.kind != RegisterRule::Kind::same_value;
  };
  return function.is_chosen && std::ranges::any_of(function.evidence, [&](const auto& entry) {
           const auto& row = entry.second.declared;
           return row && std::ranges::any_of(row->row().rules, is_unread);
         });
}

} // namespace

std::vector<std::uint64_t> instruction_offsets(const Abi& abi, Decoder& decoder,
                                               const FunctionRecord& function) {
  const std::vector<AddressRange>& data = function.unit->object.data_in_code();
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t offset = 0; offset < function.code.size();) {
    const Address address = function.range.begin + offset;
    const auto after = std::ranges::upper_bound(data, address, {}, &AddressRange::begin);
    std::uint64_t next = 0;
    if (after != data.begin() && std::prev(after)->contains(address) &&
        !function.executed.contains(offset)) {
      next = std::prev(after)->end - function.range.begin;
    } else {
      offsets.push_back(offset);
      const auto instruction =
          decoder.outline(ByteView(function.code).subspan(offset), address | function.mode);
      next = offset + (instruction ? instruction->size : abi.instruction_alignment);
    }
    const auto executed = function.executed.upper_bound(offset);
    offset = executed != function.executed.end() ? std::min(next, executed->first) : next;
  }
  return offsets;
}

FunctionReport report_coverage(const Abi& abi, Decoder& decoder, const FunctionRecord& function) {
  FunctionReport report{.name = function.name,
                        .start = function.range.begin,
                        .size = function.range.size(),
                        .is_generated = function.unit->is_generated(),
                        .published = origin_names(function.origins),
                        .tables = reader_names(function.tables),
                        .producer = function.unit->producer()};
  std::uint64_t never_ran = 0;
  for (const std::uint64_t offset : instruction_offsets(abi, decoder, function)) {
    if (is_judged(abi, function, offset)) {
      ++report.instructions;
    } else {
      report.unchecked_offsets.push_back(offset);
      never_ran += function.executed.contains(offset) ? 0 : 1;
    }
  }
  report.never_ran = never_ran;
  // Past what is listed, only the instructions that ran are known.
  report.unlisted_bytes = report.size - std::min<std::uint64_t>(report.size, function.code.size());
  for (auto ran = function.executed.lower_bound(function.code.size());
       ran != function.executed.end(); ++ran) {
    if (is_judged(abi, function, ran->first)) {
      ++report.instructions;
      report.unlisted_bytes -= std::min<std::uint64_t>(report.unlisted_bytes, ran->second);
    }
  }
  return report;
}

void add_shares(const Abi& abi, const FunctionRecord& function, std::span<const Finding> findings,
                Shares& shares, FunctionReport* listed) {
  std::set<std::uint64_t> wrong;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::warning) {
      wrong.insert(finding.offsets.begin(), finding.offsets.end());
    }
  }
  for (const auto& [offset, size] : function.executed) {
    auto list = &FunctionReport::proved_offsets;
    if (wrong.contains(offset)) {
      ++shares.wrong;
      list = &FunctionReport::wrong_offsets;
    } else if (const std::string reason = why_unproved(abi, function, offset); !reason.empty()) {
      shares.add_unchecked(reason, 1);
      list = &FunctionReport::unproved_offsets;
    } else {
      ++shares.proved;
    }
    if (listed != nullptr) {
      (listed->*list).push_back(offset);
    }
  }
}

void UncheckedNotes::add(const Abi& abi, const FunctionRecord& function) {
  std::set<std::string> reasons;
  SlotMask lost = 0;
  for (const auto& [where, evidence] : function.evidence) {
    lost |= lost_registers(function, evidence);
    if (evidence.doubt != Doubt::none) {
      reasons.insert(describe(evidence.doubt));
    }
  }
  if (lost != 0) {
    reasons.insert(fmt::format("it overwrites {} without saving, so no table could be right",
                               name_registers(abi, lost)));
  }
  if (has_rule_for_unread_register(abi, function)) {
    reasons.emplace("its rules for callee-saved registers that the engines do not read are not "
                    "checked");
  }
  for (const auto& [offset, reason] : function.unchecked) {
    reasons.emplace(reason);
  }
  for (const std::string& reason : reasons) {
    names_by_reason_[reason].push_back(function.name);
  }
}

void UncheckedNotes::report(Result& result) const {
  for (const auto& [reason, names] : names_by_reason_) {
    result.leave_unchecked(join_first(names) + ": " + reason, names);
  }
}

} // namespace jitrig
