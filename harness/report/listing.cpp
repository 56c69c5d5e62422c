#include "harness/report/listing.hpp"

#include "harness/report/table.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace jitrig {
namespace {

constexpr std::size_t shown_listing_lines = 24;
constexpr std::size_t shown_row_registers = 4;
constexpr std::size_t longest_whole_row = 36;
constexpr std::size_t longest_whole_run = 4;

/// The registers to show when whole rows are too long: the finding's own. Where the rows call them
/// something else, such as "ra", those that are wrong under a right CFA.
std::set<std::string_view> registers_of_interest(const Finding& finding) {
  std::set<std::string_view> named;
  std::set<std::string_view> wrong;
  for (const ListingLine& line : finding.listing) {
    for (const RegisterPlace& place : line.places) {
      if (named.size() < shown_row_registers &&
          std::ranges::count(finding.registers, place.name) != 0) {
        named.insert(place.name);
      }
      if (wrong.size() < shown_row_registers && line.wrong && place.wrong &&
          line.declared_cfa_offset.value_or(0) == 0) {
        wrong.insert(place.name);
      }
    }
  }
  if (named.empty() && !wrong.empty()) {
    return wrong;
  }
  for (const std::string& name : finding.registers) {
    if (named.size() < shown_row_registers) {
      named.insert(name);
    }
  }
  return named;
}

/// How many lines, from the first, are wrong in the same way.
std::size_t count_alike(std::span<const ListingLine> lines) {
  const auto differs = [&](const ListingLine& line) {
    return !line.wrong || line.declared_row != lines[0].declared_row ||
           line.true_row != lines[0].true_row;
  };
  return static_cast<std::size_t>(std::ranges::find_if(lines, differs) - lines.begin());
}

std::string abridge_row(std::string_view row, const std::set<std::string_view>& names) {
  std::vector<std::string> kept;
  bool dropped_any = false;
  for (const std::string_view word : split(row, ' ')) {
    // The CFA and the signed state have no '='.
    const std::size_t equals = word.find('=');
    const bool keeps = equals == std::string_view::npos || names.contains(word.substr(0, equals));
    if (keeps) {
      kept.emplace_back(word);
    }
    dropped_any |= !keeps;
  }
  return join(kept, " ") + (dropped_any ? " ..." : "");
}

/// Adds what it takes for each wrong line to show a difference.
void add_differing_registers(const Finding& finding, std::set<std::string_view>& names) {
  for (const ListingLine& line : finding.listing) {
    const std::vector<std::string_view> declared = split(line.declared_row, ' ');
    const std::vector<std::string_view> actual = split(line.true_row, ' ');
    const auto is_shown = [&](std::string_view cell) {
      return cell.find('=') == std::string_view::npos ||
             names.contains(cell.substr(0, cell.find('=')));
    };
    std::vector<std::string_view> differing;
    for (const auto& [row, other] : {std::tie(declared, actual), std::tie(actual, declared)}) {
      for (const std::string_view cell : row) {
        if (std::ranges::count(other, cell) == 0) {
          differing.push_back(cell);
        }
      }
    }
    if (line.wrong && !differing.empty() && std::ranges::none_of(differing, is_shown)) {
      names.insert(differing.front().substr(0, differing.front().find('=')));
    }
  }
}

/// How many of the finding's instructions lie between two lines.
std::size_t count_unlisted(const Finding& finding, const ListingLine& above,
                           const ListingLine& below) {
  return static_cast<std::size_t>(
      std::max<std::ptrdiff_t>(0, std::ranges::lower_bound(finding.offsets, below.offset) -
                                      std::ranges::upper_bound(finding.offsets, above.offset)));
}

} // namespace

std::vector<std::uint64_t> offsets_to_list(std::span<const std::uint64_t> instructions,
                                           std::span<const std::uint64_t> wrong,
                                           std::size_t context, std::size_t limit) {
  std::set<std::uint64_t> listed;
  const auto index_of = [&](std::uint64_t offset) {
    return static_cast<std::size_t>(std::ranges::lower_bound(instructions, offset) -
                                    instructions.begin());
  };
  const auto list_around = [&](std::uint64_t offset) {
    const std::size_t index = index_of(offset);
    for (std::size_t near = index - std::min(index, context);
         near <= index + context && near < instructions.size() && listed.size() < limit; ++near) {
      listed.insert(instructions[near]);
    }
  };
  if (!wrong.empty()) {
    list_around(wrong.front());
    list_around(wrong.back());
  }
  for (std::size_t at = 1; at < wrong.size() && 2 * listed.size() < limit; ++at) {
    if (index_of(wrong[at]) != index_of(wrong[at - 1]) + 1) {
      list_around(wrong[at]);
    }
  }
  for (std::size_t at = 0; at < wrong.size() && listed.size() < limit; ++at) {
    list_around(wrong[at]);
  }
  return {listed.begin(), listed.end()};
}

std::string format_listing(const Finding& finding, const ConsoleStyle& style) {
  const bool is_whole =
      style.verbose || std::ranges::all_of(finding.listing, [](const auto& line) {
        return std::max(line.declared_row.size(), line.true_row.size()) <= longest_whole_row;
      });
  std::set<std::string_view> names = registers_of_interest(finding);
  add_differing_registers(finding, names);
  const auto row = [&](const std::string& text) {
    return is_whole ? text : abridge_row(text, names);
  };
  const TableCell bar{"|", Tone::frame};
  Table table{{{},
               {},
               bar,
               {"instruction", Tone::faint},
               {"declared", Tone::faint},
               {finding.is_static ? "from the code" : "true", Tone::faint}}};
  const auto add_note = [&](const std::string& note) {
    table.push_back({{}, {}, bar, {note, Tone::faint}});
  };
  std::span<const ListingLine> rest = finding.listing;
  while (!rest.empty() && (style.verbose || table.size() <= shown_listing_lines)) {
    const ListingLine& line = rest.front();
    const bool never_ran = !line.executed && line.true_row.empty();
    table.push_back(
        {{line.wrong ? " >" : "", Tone::bad},
         {fmt::format("+{:#x}", line.offset), Tone::frame},
         bar,
         {line.text.empty() ? line.bytes : line.text, line.wrong ? Tone::strong : Tone::plain},
         {row(line.declared_row), line.wrong ? Tone::bad : Tone::plain},
         never_ran ? TableCell{"(not run)", Tone::faint}
                   : TableCell{row(line.true_row), line.wrong ? Tone::good : Tone::plain}});
    if (const std::size_t alike = count_alike(rest); alike > longest_whole_run && !style.verbose) {
      add_note(fmt::format("... {} more alike",
                           std::max(alike - 2, count_unlisted(finding, line, rest[alike - 1]))));
      rest = rest.subspan(alike - 2);
    } else if (const std::size_t more =
                   rest.size() > 1 ? count_unlisted(finding, line, rest[1]) : 0;
               more != 0) {
      add_note(fmt::format("... {}", counted(more, "more wrong instruction")));
    }
    rest = rest.subspan(1);
  }
  if (!rest.empty()) {
    add_note(fmt::format("... {} more", rest.size()));
  }
  return format_table(table, style);
}

} // namespace jitrig
