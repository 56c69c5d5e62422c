#include "harness/unwind/assembly/static_check.hpp"

#include "harness/object/tables/cfi_table.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"
#include "harness/unwind/assembly/row_judge.hpp"
#include "harness/unwind/notation.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig::assembly {
namespace {

/// How many instructions are listed on either side of the first wrong one.
constexpr int listed_neighbours = 4;

std::string rule_text(const Abi& abi, const Row& row, DwarfRegister reg) {
  const RegisterRule* rule = row.find_rule(reg);
  return rule != nullptr ? notation(abi, *rule) : "unchanged";
}

bool has_wrong_rule(const FrameState& state, const Row& row) {
  bool is_wrong = judge_return_address(state, row) == Verdict::wrong;
  for_each_slot(state.callee_saved(), [&](Slot slot) {
    is_wrong = is_wrong || judge_register(state, row, slot) == Verdict::wrong;
  });
  return is_wrong;
}

/// Gathers one function's differences, as one finding for the CFA and one for the registers.
class StaticComparison {
public:
  StaticComparison(Profiler& profiler, const FunctionSymbol& function, const Profile& profile)
      : abi_(profiler.object().abi()), decoder_(profiler.decoder()), function_(function),
        profile_(profile), declared_(profiler.declared_rows(function.range)) {}

  void compare(Offset offset, const ProfilePoint& point, Severity severity) {
    const Row* declared = row_holding(declared_, point.range.begin);
    if (declared == nullptr || declared->signal_frame || !point.is_certain) {
      return;
    }
    if (declared == last_right_.first && point.state.get() == last_right_.second) {
      return;
    }
    // A CFA that cannot be followed belongs to another frame, as in longjmp, and so do its rules.
    const Verdict cfa = judge_cfa(*point.state, declared->cfa);
    if (cfa == Verdict::not_known ||
        (cfa != Verdict::wrong && !has_wrong_rule(*point.state, *declared))) {
      last_right_ = {declared, point.state.get()};
      return; // As nearly all are, before the cost of building a row.
    }
    const RegisterRule* return_rule = declared->find_rule(declared->return_column);
    const std::optional<Row> found = profile_.row(point);
    if (!found || (return_rule != nullptr && return_rule->kind == RegisterRule::Kind::undefined)) {
      return;
    }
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
    if (cfa == Verdict::wrong) {
      if (declared->find_rule(abi_.stack_pointer) == nullptr) {
        note(cfa_, abi_.register_name(abi_.stack_pointer), "the CFA", notation(abi_, found->cfa),
             notation(abi_, declared->cfa));
      }
      return;
    }
    // Another return column may mean a call through another register, which only execution shows.
    if (declared->return_column == abi_.return_column &&
        judge_return_address(*point.state, *declared) == Verdict::wrong) {
      note(rules_, abi_.link_register ? abi_.register_name(*abi_.link_register) : "ra",
           "the return address",
           rule_text(abi_, *found, found->return_column) +
               (found->return_address_signed ? " (signed)" : ""),
           rule_text(abi_, *declared, declared->return_column));
    }
    for_each_slot(found->claims & point.state->callee_saved(), [&](Slot slot) {
      const Register& reg = abi_.registers[slot];
      const bool is_owed =
          (profile_.waived() & slot_bit(slot)) == 0 || declared->find_rule(reg.dwarf) != nullptr;
      if (is_owed && judge_register(*point.state, *declared, slot) == Verdict::wrong) {
        note(rules_, reg.name, reg.name, rule_text(abi_, *found, reg.dwarf),
             rule_text(abi_, *declared, reg.dwarf));
      }
    });
  }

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
  std::vector<ListingLine> list_around(const std::vector<std::uint64_t>& wrong,
                                       ByteView code) const {
    const auto& points = profile_.instructions();
    auto point = points.find(static_cast<Offset>(wrong.front()));
    for (int count = 0; count < listed_neighbours && point != points.begin(); ++count) {
      --point;
    }
    std::vector<ListingLine> lines;
    for (; point != points.end() && std::ssize(lines) <= 2 * std::ptrdiff_t{listed_neighbours};
         ++point) {
      const AddressRange range = point->second.range;
      const ByteView bytes = code.subspan(point->first, range.size());
      const Row* declared = row_holding(declared_, range.begin);
      const std::optional<Row> found = profile_.row(point->second);
      lines.push_back(
          {.offset = point->first,
           .bytes = to_hex(bytes),
           .text = decoder_.disassemble(bytes, range.begin | function_.mode).value_or(""),
           .wrong = std::ranges::binary_search(wrong, point->first),
           .declared_row = declared != nullptr ? notation(abi_, *declared) : "",
           .true_row = found ? notation(abi_, *found) : ""});
    }
    return lines;
  }

  const Abi& abi_;
  Decoder& decoder_;
  const FunctionSymbol& function_;
  const Profile& profile_;
  std::vector<Row> declared_;
  std::pair<const Row*, const FrameState*> last_right_;
  Finding cfa_{.code = "wrong-cfa", .is_static = true};
  Finding rules_{.code = "wrong-rule", .is_static = true};
};

} // namespace

std::vector<Finding> compare_with_profile(Profiler& profiler, const FunctionSymbol& function,
                                          ByteView code, const Profile& profile,
                                          const std::function<bool(Offset)>& is_wanted) {
  StaticComparison comparison(profiler, function, profile);
  for (const auto& [offset, point] : profile.instructions()) {
    if (!point.is_delayed_call && is_wanted(offset)) {
      comparison.compare(offset, point, Severity::async);
    }
    if (const auto call = profile.calls().find(point.returns_to);
        call != profile.calls().end() && is_wanted(offset)) {
      comparison.compare(offset, call->second, Severity::call_site);
    }
  }
  return comparison.finish(code);
}

void compare_with_profiles(const ObjectFile& object, Memory* memory,
                           const FunctionFilter& is_selected, Result& result,
                           const OnCompared& on_compared) {
  Profiler profiler(object);
  std::map<std::string, std::vector<std::string>> names_by_reason;

  for (const FunctionSymbol& function : profiler.functions()) {
    const Fde* fde = object.cfi().find(function.range.begin);
    // An FDE that reaches beyond the code is a finding of its own, and may not be this function's.
    if (!is_selected(function) || fde == nullptr ||
        (!object.bytes_at(function.range).empty() && fde->range.size() > object.bytes().size())) {
      continue;
    }

    const Bytes code = profiler.code_of(function.range, memory);

    const Profile profile = profiler.profile(function, code, memory, {}, Doubt::assumed_paths);
    if (!profile.why_unknown().empty()) {
      names_by_reason[profile.why_unknown()].push_back(title_of(function));
    }
    const std::size_t earlier = result.findings.size();
    for (Finding& finding :
         compare_with_profile(profiler, function, code, profile, [](Offset) { return true; })) {
      std::tie(finding.source, finding.line) =
          object.source_at(function.range.begin + finding.offsets.front());
      result.findings.push_back(std::move(finding));
    }
    on_compared(function, profile.why_unknown().empty() ? profile.instructions().size() : 0,
                result.findings.size() != earlier);
  }
  for (const auto& [reason, names] : names_by_reason) {
    result.unchecked.push_back(fmt::format(
        "the rows of {}{} against the instructions: {}", names.front(),
        names.size() > 1 ? " and " + counted(names.size() - 1, "other function") : "", reason));
  }
}

} // namespace jitrig::assembly
