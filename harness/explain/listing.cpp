#include "harness/explain/listing.hpp"

#include "harness/report/listing.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/notation.hpp"

#include <algorithm>

namespace jitrig {
namespace {

constexpr std::size_t context_lines = 2;
constexpr std::size_t max_listing_lines = 40;

bool is_wrong(const Evidence& evidence, Column column) {
  return std::ranges::any_of(evidence.mismatches, [&](const Mismatch& mismatch) {
    return mismatch.column == column && mismatch.kind != Mismatch::Kind::below_stack;
  });
}

Column column_of(const Abi& abi, const Row& row, DwarfRegister reg) {
  if (reg == row.return_column) {
    return return_address_column;
  }
  const OtherRegister* part = abi.find_other_register(reg);
  return abi.slot_of(part != nullptr && part->whole ? *part->whole : reg);
}

/// The view that shows a fault, if either does.
const Evidence* evidence_at(const FunctionRecord& function, std::uint64_t offset) {
  const Evidence* chosen = nullptr;
  for (const View view : {View::interrupted, View::from_callee}) {
    const auto found = function.evidence.find({offset, view});
    if (found != function.evidence.end() && found->second.checked &&
        (chosen == nullptr || found->second.mismatches.size() > chosen->mismatches.size())) {
      chosen = &found->second;
    }
  }
  return chosen;
}

/// Empty for a fault of the table.
std::string_view excuse_for(const FunctionRecord& function, const Mismatch& mismatch) {
  if (mismatch.kind == Mismatch::Kind::lost) {
    return "the function overwrote it without saving it, so no table could be right";
  }
  if (mismatch.kind == Mismatch::Kind::in_scratch) {
    return "the rule holds for as long as the callee spares the register";
  }
  if (mismatch.kind == Mismatch::Kind::shares_frame ||
      (mismatch.skips_caller && function.habits.continues_caller)) {
    return "the code shares its caller's frame, and the row describes that one";
  }
  const bool is_given_up = mismatch.column != cfa_column &&
                           (function.given_up & slot_bit(mismatch.column)) != 0 &&
                           mismatch.declared.kind == RegisterRule::Kind::same_value;
  return mismatch.kind == Mismatch::Kind::not_preserved || is_given_up
             ? "this code's convention does not preserve it"
             : "";
}

/// For a register whose two places differ. A wrong CFA moves them all, and so does its excuse.
std::string_view excuse_for(const FunctionRecord& function, const Evidence& evidence,
                            Column column) {
  for (const Mismatch& mismatch : evidence.mismatches) {
    if ((mismatch.column == column || mismatch.column == cfa_column) &&
        mismatch.kind != Mismatch::Kind::below_stack) {
      return excuse_for(function, mismatch);
    }
  }
  if (evidence.declared_cfa_error == 0) {
    return "both places hold the caller's value";
  }
  const bool has_own_cfa = evidence.declared_cfa_error && !evidence.declared->row().follows_chain;
  return has_own_cfa ? "this CFA finds the caller too, as after a callee pops its arguments" : "";
}

std::vector<RegisterPlace> describe_places(const Abi& abi, const FunctionRecord& function,
                                           const Evidence& evidence, const Row& truth) {
  const Row none{.return_column = abi.return_column};
  const Row& declared = evidence.declared ? evidence.declared->row() : none;
  std::map<std::string, RegisterPlace> places;
  std::vector<std::string> order;
  std::map<std::string, Column> columns;
  const auto place_of = [&](const Row& row, const RegisterRule& rule) -> RegisterPlace& {
    const std::string name = column_name(abi, rule.reg, row.return_column);
    const auto [entry, is_new] =
        places.try_emplace(name, RegisterPlace{.name = name, .declared = "s", .actual = "s"});
    if (is_new) {
      order.push_back(name);
    }
    columns[name] = column_of(abi, row, rule.reg);
    entry->second.wrong = is_wrong(evidence, columns[name]);
    return entry->second;
  };
  for (const RegisterRule& rule : truth.rules) {
    RegisterPlace& place = place_of(truth, rule);
    place.actual = notation(abi, rule);
    place.actual_offset =
        rule.kind == RegisterRule::Kind::offset ? std::optional(rule.value) : std::nullopt;
  }
  for (const RegisterRule& rule : declared.rules) {
    RegisterPlace& place = place_of(declared, rule);
    place.declared = notation(abi, rule);
    if (rule.kind == RegisterRule::Kind::offset && evidence.declared_cfa_error) {
      place.declared_offset = rule.value + *evidence.declared_cfa_error;
    }
  }
  std::vector<RegisterPlace> list;
  list.reserve(order.size());
  for (const std::string& name : order) {
    RegisterPlace& place = list.emplace_back(places[name]);
    if (place.wrong || place.declared != place.actual ||
        place.declared_offset != place.actual_offset) {
      place.excuse = excuse_for(function, evidence, columns[name]);
    }
  }
  return list;
}

ListingLine make_line(const Abi& abi, Decoder& decoder, const FunctionRecord& function,
                      std::uint64_t offset) {
  const ByteView code = ByteView(function.code).subspan(offset);
  const Address address = (function.range.begin + offset) | function.mode;
  const auto instruction = decoder.decode(code, address);
  ListingLine line{.offset = offset,
                   .bytes = to_hex(code.first(std::min<std::size_t>(
                       code.size(), instruction ? instruction->size : abi.instruction_alignment))),
                   .text = decoder.disassemble(code, address).value_or(""),
                   .executed = function.executed.contains(offset)};
  line.ends_path = instruction && !instruction->conditional &&
                   (instruction->flow == Flow::ret || instruction->flow == Flow::jump);
  if (const Evidence* evidence = evidence_at(function, offset)) {
    const Row truth = true_row(abi, *evidence);
    line.executed = true;
    line.declared_row = evidence->declared ? notation(abi, evidence->declared->row()) : "none";
    line.true_row = notation(abi, truth);
    line.sp_offset = abi.stack_bias - evidence->truth->cfa.offset;
    line.declared_cfa_offset = evidence->declared_cfa_error;
    line.places = describe_places(abi, function, *evidence, truth);
  }
  return line;
}

} // namespace

Row true_row(const Abi& abi, const Evidence& evidence) {
  Row truth = *evidence.truth;
  if (evidence.sp_offset_varies && evidence.frame_pointer_offset) {
    truth.cfa = {abi.frame_pointer, *evidence.frame_pointer_offset};
  }
  if (!evidence.declared) {
    return truth;
  }
  const Row& declared = evidence.declared->row();
  if (evidence.declared_cfa_error == 0) {
    truth.cfa = declared.cfa;
  } else if (declared.cfa.reg == abi.frame_pointer && evidence.frame_pointer_offset) {
    truth.cfa = {abi.frame_pointer, *evidence.frame_pointer_offset};
  }
  // A register that is saved but not yet overwritten is rightly described in either place.
  std::erase_if(truth.rules, [&](const RegisterRule& rule) {
    const Column column = column_of(abi, truth, rule.reg);
    return !is_wrong(evidence, column) && evidence.declared->rule_for(column) == nullptr &&
           evidence.declared_cfa_error == 0;
  });
  return truth;
}

std::vector<ListingLine> make_listing(const Abi& abi, Decoder& decoder,
                                      const FunctionRecord& function,
                                      const std::vector<std::uint64_t>& instructions,
                                      const std::vector<std::uint64_t>& wrong) {
  std::vector<ListingLine> listing;
  for (const std::uint64_t offset :
       offsets_to_list(instructions, wrong, context_lines, max_listing_lines)) {
    listing.push_back(make_line(abi, decoder, function, offset));
    listing.back().wrong = std::ranges::binary_search(wrong, offset);
  }
  return listing;
}

} // namespace jitrig
