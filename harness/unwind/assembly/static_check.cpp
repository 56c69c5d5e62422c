#include "harness/unwind/assembly/static_check.hpp"

#include "harness/report/listing.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/assembly/row_judge.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace jitrig::assembly {
namespace {

/// How many instructions are listed on either side of a wrong one, and in all.
constexpr std::size_t listed_neighbours = 4;
constexpr std::size_t max_listed_instructions = 24;

std::string rule_text(const Abi& abi, const Row& row, DwarfRegister reg) {
  const RegisterRule* rule = row.find_rule(reg);
  return rule != nullptr ? notation(abi, *rule) : "unchanged";
}

bool is_expression(const RegisterRule& rule) { return !rule.expression.empty(); }

/// Gathers one function's differences, as one finding for the CFA and one for the registers.
class StaticComparison {
public:
  StaticComparison(Profiler& profiler, const FunctionSymbol& function, const Profile& profile,
                   const std::vector<Row>& declared)
      : abi_(profiler.object().abi()), decoder_(profiler.decoder()), function_(function),
        profile_(profile), declared_(declared) {}

  Standing compare(Offset offset, const ProfilePoint& point, Severity severity) {
    const Row* declared = row_holding(declared_, point.range.begin);
    if (declared == nullptr || !point.is_certain) {
      return declared == nullptr ? Standing::no_row : Standing::uncertain;
    }
    if (declared != last_.row || point.state.get() != last_.state) {
      last_ = {declared, point.state.get(), judge(*point.state, *declared)};
    }
    if (last_.standing != Standing::wrong) {
      return last_.standing; // As nearly all are, before the cost of building a row.
    }
    const std::optional<Row> found = profile_.row(point);
    const std::size_t noted = cfa_.offsets.size() + rules_.offsets.size();
    if (found) {
      note_differences(offset, *point.state, *declared, *found, severity);
    }
    return cfa_.offsets.size() + rules_.offsets.size() != noted ? Standing::wrong : Standing::lost;
  }

  SlotMask wrong_registers() const { return wrong_registers_; }

  std::vector<Finding> finish(ByteView code) {
    std::vector<Finding> findings;
    for (Finding* finding : {&cfa_, &rules_}) {
      std::vector<std::uint64_t>& offsets = finding->offsets;
      if (offsets.empty()) {
        continue;
      }
      std::ranges::sort(offsets);
      offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
      finding->function = title_of(function_);
      finding->listing = list_around(offsets, code);
      findings.push_back(std::move(*finding));
    }
    return findings;
  }

private:
  struct Judged {
    const Row* row = nullptr;
    const FrameState* state = nullptr;
    Standing standing = Standing::no_row;
  };

  bool is_owed(const Row& row, Slot slot) const {
    return (profile_.waived() & slot_bit(slot)) == 0 ||
           row.find_rule(abi_.registers[slot].dwarf) != nullptr;
  }

  Standing judge(const FrameState& state, const Row& row) const {
    const RegisterRule* return_rule = row.find_rule(row.return_column);
    if (row.signal_frame ||
        (return_rule != nullptr && return_rule->kind == RegisterRule::Kind::undefined)) {
      return Standing::no_caller;
    }
    // A CFA that cannot be followed belongs to another frame, as in longjmp, and so do its rules.
    const Verdict cfa = judge_cfa(state, row.cfa);
    if (cfa == Verdict::not_known) {
      return row.cfa.expression.empty() ? Standing::lost : Standing::expression;
    }
    const Verdict return_address = cfa == Verdict::right ? judge_return_address(state, row) : cfa;
    bool is_wrong = return_address == Verdict::wrong;
    bool is_known = return_address != Verdict::not_known;
    for_each_slot(state.callee_saved(), [&](Slot slot) {
      const Verdict verdict = judge_register(state, row, slot);
      if (verdict != Verdict::right && is_owed(row, slot)) {
        is_wrong |= verdict == Verdict::wrong;
        // The profile does not follow the parts of a register.
        is_known &= abi_.registers[slot].preserved_bits != ~std::uint64_t{0};
      }
    });
    if (is_wrong || is_known) {
      return is_wrong ? Standing::wrong : Standing::proved;
    }
    return std::ranges::any_of(row.rules, is_expression) ? Standing::expression : Standing::lost;
  }

  void note_differences(Offset offset, const FrameState& state, const Row& declared,
                        const Row& found, Severity severity) {
    const auto note = [&](Finding& finding, const std::string& name, const std::string& what,
                          const std::string& actual, const std::string& said) {
      if (finding.offsets.empty()) {
        finding.message =
            actual == "unchanged"
                ? fmt::format("the instructions leave {} unchanged, where the row says {}", what,
                              said)
                : fmt::format("the instructions put {} at {}, where the row says {}", what, actual,
                              said);
      }
      finding.offsets.push_back(offset);
      finding.severity = std::min(finding.severity, severity);
      if (std::ranges::find(finding.registers, name) == finding.registers.end()) {
        finding.registers.push_back(name);
      }
    };
    // With a rule of its own, the stack pointer does not depend on where the CFA is put.
    if (judge_cfa(state, declared.cfa) == Verdict::wrong) {
      if (declared.find_rule(abi_.stack_pointer) == nullptr) {
        note(cfa_, abi_.register_name(abi_.stack_pointer), "the CFA", notation(abi_, found.cfa),
             notation(abi_, declared.cfa));
      }
      return;
    }
    // Another return column may mean a call through another register, which only execution shows.
    if (declared.return_column == abi_.return_column &&
        judge_return_address(state, declared) == Verdict::wrong) {
      note(rules_, abi_.link_register ? abi_.register_name(*abi_.link_register) : "ra",
           "the return address",
           rule_text(abi_, found, found.return_column) +
               (found.return_address_signed ? " (signed)" : ""),
           rule_text(abi_, declared, declared.return_column));
    }
    for_each_slot(found.claims & state.callee_saved(), [&](Slot slot) {
      const Register& reg = abi_.registers[slot];
      if (is_owed(declared, slot) && judge_register(state, declared, slot) == Verdict::wrong) {
        wrong_registers_ |= slot_bit(slot);
        note(rules_, reg.name, reg.name, rule_text(abi_, found, reg.dwarf),
             rule_text(abi_, declared, reg.dwarf));
      }
    });
  }

  std::vector<ListingLine> list_around(const std::vector<std::uint64_t>& wrong,
                                       ByteView code) const {
    const auto& points = profile_.instructions();
    const auto keys = points | std::views::keys;
    const std::vector<std::uint64_t> offsets(keys.begin(), keys.end());
    std::vector<ListingLine> lines;
    for (const std::uint64_t offset :
         offsets_to_list(offsets, wrong, listed_neighbours, max_listed_instructions)) {
      const auto point = points.find(static_cast<Offset>(offset));
      const AddressRange range = point->second.range;
      const ByteView bytes = code.subspan(point->first, range.size());
      const Row* declared = row_holding(declared_, range.begin);
      const std::optional<Row> found = profile_.row(point->second);
      const auto instruction = decoder_.decode(bytes, range.begin | function_.mode);
      lines.push_back(
          {.offset = point->first,
           .bytes = to_hex(bytes),
           .text = decoder_.disassemble(bytes, range.begin | function_.mode).value_or(""),
           .wrong = std::ranges::binary_search(wrong, point->first),
           .declared_row = declared != nullptr ? notation(abi_, *declared) : "",
           .true_row = found ? notation(abi_, *found) : "",
           .ends_path = instruction && !instruction->conditional &&
                        (instruction->flow == Flow::ret || instruction->flow == Flow::jump)});
    }
    return lines;
  }

  const Abi& abi_;
  Decoder& decoder_;
  const FunctionSymbol& function_;
  const Profile& profile_;
  const std::vector<Row>& declared_;
  Judged last_;
  SlotMask wrong_registers_ = 0;
  Finding cfa_{.code = "wrong-cfa", .is_static = true};
  Finding rules_{.code = "wrong-rule", .is_static = true};
};

} // namespace

SlotMask DeclaredRows::ruled(const Abi& abi) const {
  SlotMask slots = 0;
  for (const Row& row : rows) {
    for (const RegisterRule& rule : row.rules) {
      slots |= rule.kind != RegisterRule::Kind::same_value ? slot_bit(abi.slot_of(rule.reg)) : 0;
    }
  }
  return slots & abi.callee_saved_slots();
}

Comparison compare_rows(Profiler& profiler, const FunctionSymbol& function, ByteView code,
                        const Profile& profile, const DeclaredRows& declared,
                        const std::function<bool(Offset)>& is_wanted) {
  StaticComparison comparison(profiler, function, profile, declared.rows);
  std::vector<Standing> standings;
  standings.reserve(profile.instructions().size());
  for (const auto& [offset, point] : profile.instructions()) {
    const auto call =
        point.returns_to != 0 ? profile.calls().find(point.returns_to) : profile.calls().end();
    const bool is_call = call != profile.calls().end();
    if (!is_wanted(offset)) {
      standings.push_back(Standing::no_row);
    } else if (declared.hold_only_at_calls || point.is_delayed_call) {
      // A call's delay slot has the row that its callee sees.
      const bool is_slot =
          point.is_delayed_call && !standings.empty() &&
          profile.calls().find(offset + point.range.size()) != profile.calls().end();
      standings.push_back(is_call   ? comparison.compare(offset, call->second, Severity::call_site)
                          : is_slot ? standings.back()
                          : declared.hold_only_at_calls ? Standing::between_calls
                                                        : Standing::lost);
    } else {
      const Standing own = comparison.compare(offset, point, Severity::async);
      const Standing in_callee =
          is_call ? comparison.compare(offset, call->second, Severity::call_site) : own;
      const auto [less, more] = std::minmax(own, in_callee);
      standings.push_back(more == Standing::wrong ? more : less);
    }
  }
  return {comparison.finish(code), std::move(standings), comparison.wrong_registers()};
}

std::vector<Finding> compare_with_profile(Profiler& profiler, const FunctionSymbol& function,
                                          ByteView code, const Profile& profile,
                                          const std::function<bool(Offset)>& is_wanted) {
  return compare_rows(profiler, function, code, profile, {profiler.declared_rows(function.range)},
                      is_wanted)
      .findings;
}

} // namespace jitrig::assembly
