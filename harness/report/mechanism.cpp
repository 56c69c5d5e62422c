#include "harness/report/mechanism.hpp"

#include "harness/support/text.hpp"

#include <algorithm>
#include <charconv>

namespace jitrig {
namespace {

// One omission shows in the CFA of one function and in the registers of another.
constexpr std::string_view no_epilogue_rows = "epilogues have no rows";
constexpr std::string_view wrong_at_entry = "the first row does not fit the function's entry";
constexpr std::string_view wrong_after_exit =
    "after a return or a jump, the rows do not fit the path that comes there";

using ListingLines = std::span<const ListingLine>;

struct CfaCell {
  std::string_view base{};
  std::int64_t offset = 0;

  bool operator==(const CfaCell&) const = default;
};

/// Of "rsp+16 ra=c-8".
CfaCell cfa_in(std::string_view row) {
  const std::string_view cell = row.substr(0, row.find(' '));
  const std::size_t sign = std::min(cell.find_first_of("+-"), cell.size());
  CfaCell cfa{cell.substr(0, sign)};
  const std::string_view number = cell.substr(sign + (cell.substr(sign).starts_with('+') ? 1 : 0));
  std::from_chars(number.data(), number.data() + number.size(), cfa.offset);
  return cfa;
}

/// Empty where the register is unchanged.
std::string_view rule_in(std::string_view row, const std::string& name) {
  for (const std::string_view cell : split(row, ' ')) {
    if (cell.starts_with(name + '=') && cell != name + "=s") {
      return cell.substr(name.size() + 1);
    }
  }
  return {};
}

bool has_gap_between(const ListingLine& line, const ListingLine& next) {
  return line.offset + std::max<std::size_t>(line.bytes.size() / 2, 1) < next.offset;
}

/// `rest` starts with the first wrong line, and has no gap.
std::string_view cfa_mechanism(const ListingLine& before, ListingLines rest) {
  const CfaCell declared = cfa_in(rest.front().declared_row);
  const CfaCell actual = cfa_in(rest.front().true_row);
  const auto end = std::ranges::find_if(
      rest, [](const ListingLine& line) { return !line.wrong || line.ends_path; });
  const bool comes_right =
      end != rest.end() && !end->wrong && cfa_in(end->declared_row) == cfa_in(end->true_row);
  if (declared != cfa_in(before.declared_row)) {
    return comes_right && cfa_in(end->declared_row) == declared ? "a row comes too early"
           : actual == cfa_in(before.true_row) ? "a row moves the CFA where the code does not"
                                               : "a row moves the CFA by the wrong amount";
  }
  if (comes_right && cfa_in(end->declared_row) != declared) {
    return "a row comes too late";
  }
  const bool leaves = end != rest.end() && end->ends_path;
  if (actual.base != declared.base) {
    return leaves ? no_epilogue_rows : "the CFA's register is overwritten, and no row says so";
  }
  return actual.offset > declared.offset ? "the frame grows, and no row says so"
         : comes_right && !leaves        ? "the frame shrinks for a while, and no row says so"
                                         : no_epilogue_rows;
}

std::string_view rule_mechanism(const Finding& finding, const ListingLine& before,
                                const ListingLine& line) {
  std::vector<std::string> names = finding.registers;
  names.emplace_back("ra"); // The rows call the link register so.
  for (const std::string& name : names) {
    const std::string_view declared = rule_in(line.declared_row, name);
    const std::string_view actual = rule_in(line.true_row, name);
    if (declared == actual) {
      continue;
    }
    if (declared.empty()) {
      return "a register is saved and changed, and no row says so";
    }
    if (!actual.empty()) {
      return "a rule puts a register in the wrong place";
    }
    const bool was_sound = cfa_in(before.declared_row) == cfa_in(before.true_row);
    return was_sound && declared == rule_in(before.declared_row, name)
               ? "a rule stays after its register is restored"
               : "a rule says that a register is saved before it is";
  }
  return {};
}

} // namespace

std::string mechanism_of(const Finding& finding) {
  // Execution gives the other faults codes that are specific enough.
  const bool is_of_cfa = finding.code == "wrong-cfa";
  const bool is_vague = is_of_cfa || (finding.is_static && finding.code == "wrong-rule");
  const auto first = std::ranges::find(finding.listing, true, &ListingLine::wrong);
  if (!finding.mechanism.empty() || !is_vague || first == finding.listing.end()) {
    return finding.mechanism;
  }
  if (first->offset == 0) {
    return std::string(wrong_at_entry);
  }
  if (first == finding.listing.begin()) {
    return "";
  }
  const ListingLine& before = first[-1];
  // A branch's delay slot, or padding, may lie between.
  const bool follows_exit =
      before.ends_path || (before.true_row.empty() && !before.declared_row.empty());
  if (follows_exit && finding.is_static) {
    return std::string(wrong_after_exit);
  }
  if (before.ends_path || before.true_row.empty() || first->true_row.empty()) {
    return "";
  }
  const auto last = std::min(std::adjacent_find(first, finding.listing.end(), has_gap_between),
                             finding.listing.end() - 1);
  return std::string(is_of_cfa ? cfa_mechanism(before, {first, last + 1})
                               : rule_mechanism(finding, before, *first));
}

} // namespace jitrig
