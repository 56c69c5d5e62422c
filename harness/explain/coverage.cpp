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

/// Such as the high word of a double on MIPS o32.
bool has_rule_for_unread_register(const Abi& abi, const FunctionRecord& function) {
  const auto is_unread = [&](const RegisterRule& rule) {
    const OtherRegister* reg = abi.find_other_register(rule.reg);
    const bool is_read = std::ranges::count(abi.saved_vectors, rule.reg, &SavedVector::dwarf) != 0;
    return reg != nullptr && reg->callee_saved && !reg->whole && !is_read &&
           rule.kind != RegisterRule::Kind::same_value;
  };
  return function.under_test && std::ranges::any_of(function.evidence, [&](const auto& entry) {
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
          decoder.decode(ByteView(function.code).subspan(offset), address | function.mode);
      next = offset + (instruction ? instruction->size : abi.instruction_alignment);
    }
    const auto executed = function.executed.upper_bound(offset);
    offset = executed != function.executed.end() ? std::min(next, *executed) : next;
  }
  return offsets;
}

FunctionReport report_coverage(const Abi& abi, Decoder& decoder, const FunctionRecord& function) {
  FunctionReport report{
      .name = function.name, .start = function.range.begin, .size = function.range.size()};
  bool follows_checked_call = false;
  for (const std::uint64_t offset : instruction_offsets(abi, decoder, function)) {
    const bool is_call = is_checked(function, offset, View::from_callee);
    // A call's delay slot has the row that its callee sees.
    if (is_call || is_checked(function, offset, View::interrupted) ||
        (follows_checked_call && abi.has_delay_slots)) {
      ++report.instructions;
    } else {
      report.unchecked_offsets.push_back(offset);
    }
    follows_checked_call = is_call;
  }
  return report;
}

std::vector<std::string> describe_unchecked(const Abi& abi,
                                            const std::vector<FunctionRecord*>& functions) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const FunctionRecord* each : functions) {
    const FunctionRecord& function = *each;
    SlotMask lost = 0;
    for (const auto& [where, evidence] : function.evidence) {
      for (const Mismatch& mismatch : evidence.mismatches) {
        lost |= mismatch.kind == Mismatch::Kind::lost ? slot_bit(mismatch.column) : 0;
      }
    }
    if (lost != 0) {
      names_by_reason[fmt::format("it overwrites {} without saving, so no table could be right",
                                  name_registers(abi, lost))]
          .push_back(function.name);
    }
    if (has_rule_for_unread_register(abi, function)) {
      names_by_reason["its rules for callee-saved registers that the engines do not read are not "
                      "checked"]
          .push_back(function.name);
    }
    for (const std::string& reason : function.unchecked) {
      names_by_reason[reason].push_back(function.name);
    }
  }
  std::vector<std::string> sentences;
  for (auto& [reason, names] : names_by_reason) {
    sentences.push_back(join_first(names) + ": " + reason);
  }
  return sentences;
}

} // namespace jitrig
