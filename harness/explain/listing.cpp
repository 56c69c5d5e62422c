#include "harness/explain/listing.hpp"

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

std::vector<RegisterPlace> describe_places(const Abi& abi, const Evidence& evidence,
                                           const Row& truth) {
  const Row none{.return_column = abi.return_column};
  const Row& declared = evidence.declared ? evidence.declared->row() : none;
  std::map<std::string, RegisterPlace> places;
  std::vector<std::string> order;
  const auto place_of = [&](const Row& row, const RegisterRule& rule) -> RegisterPlace& {
    const std::string name = column_name(abi, rule.reg, row.return_column);
    const auto [entry, is_new] =
        places.try_emplace(name, RegisterPlace{.name = name, .declared = "s", .actual = "s"});
    if (is_new) {
      order.push_back(name);
    }
    entry->second.wrong = is_wrong(evidence, column_of(abi, row, rule.reg));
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
    list.push_back(places[name]);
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
  if (const Evidence* evidence = evidence_at(function, offset)) {
    const Row truth = true_row(abi, *evidence);
    line.executed = true;
    line.declared_row = evidence->declared ? notation(abi, evidence->declared->row()) : "none";
    line.true_row = notation(abi, truth);
    line.sp_offset = abi.stack_bias - evidence->truth->cfa.offset;
    line.declared_cfa_offset = evidence->declared_cfa_error;
    line.places = describe_places(abi, *evidence, truth);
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
  std::size_t next = 0;
  for (const std::uint64_t offset : wrong) {
    const auto index = static_cast<std::size_t>(std::ranges::lower_bound(instructions, offset) -
                                                instructions.begin());
    next = std::max(next, index - std::min(index, context_lines));
    for (; next <= index + context_lines && next < instructions.size() &&
           listing.size() < max_listing_lines;
         ++next) {
      listing.push_back(make_line(abi, decoder, function, instructions[next]));
      listing.back().wrong = std::ranges::binary_search(wrong, instructions[next]);
    }
  }
  return listing;
}

} // namespace jitrig
