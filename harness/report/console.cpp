#include "harness/report/console.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/table.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace jitrig {
namespace {

// The other formats hold everything; a terminal gets what a person can take in.
constexpr std::size_t shown_offsets = 8;
constexpr std::size_t shown_listing_lines = 24;
constexpr std::size_t shown_row_registers = 4;
constexpr std::size_t shown_partial_functions = 10;
constexpr std::size_t longest_whole_row = 36;
constexpr std::size_t longest_whole_run = 4;

/// `text` after `label`, with its further lines under its first.
std::string labelled(std::string_view label, std::string_view text) {
  std::string block;
  const std::string safe = harmless_text(text.substr(0, text.find_last_not_of('\n') + 1));
  for (const std::string_view line : split(safe, '\n')) {
    block += fmt::format("{:{}}{}\n", block.empty() ? label : "", label.size(), line);
  }
  return block;
}

std::string offset_list(const std::vector<std::uint64_t>& offsets, const ConsoleStyle& style) {
  std::vector<std::string> parts;
  for (const std::uint64_t offset : offsets) {
    if (parts.size() == shown_offsets && !style.verbose) {
      return fmt::format("{} and {} more", join(parts, ", "), offsets.size() - parts.size());
    }
    parts.push_back(fmt::format("+{:#x}", offset));
  }
  return join(parts, ", ");
}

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

std::string format_listing(const Finding& finding, const ConsoleStyle& style) {
  const bool is_whole =
      style.verbose || std::ranges::all_of(finding.listing, [](const auto& line) {
        return std::max(line.declared_row.size(), line.true_row.size()) <= longest_whole_row;
      });
  const std::set<std::string_view> names = registers_of_interest(finding);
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
      add_note(fmt::format("... {} more alike", alike - 2));
      rest = rest.subspan(alike - 2);
    }
    rest = rest.subspan(1);
  }
  if (!rest.empty()) {
    add_note(fmt::format("... {} more", rest.size()));
  }
  return format_table(table, style);
}

std::string consequence_of(const Finding& finding) {
  constexpr std::array<std::string_view, 4> consequences{
      "wrong while a callee runs", "wrong only when it is stopped there",
      "the object or its registration is malformed", "does not fail a run"};
  const std::string text(consequences.at(static_cast<std::size_t>(finding.severity)));
  return finding.readers.empty() || finding.severity == Severity::warning
             ? text
             : fmt::format("{}; breaks {}", text, harmless_line(join(finding.readers, ", ")));
}

std::string format_readers(const Result& result, const ConsoleStyle& style) {
  Table table;
  for (const ReaderReport& reader : result.readers) {
    std::vector<std::string> parts;
    for (const auto& [verb, count] : {std::pair{"gets wrong", reader.gets_wrong},
                                      {"crosses", reader.crosses},
                                      {"has no table for", reader.has_no_table}}) {
      if (count != 0) {
        parts.push_back(fmt::format(
            "{} {}", verb, parts.empty() ? counted(count, "function") : std::to_string(count)));
      }
    }
    table.push_back({{table.empty() ? "readers:" : ""},
                     {harmless_line(reader.name)},
                     {join(parts, ", "), reader.gets_wrong != 0     ? Tone::bad
                                         : reader.has_no_table != 0 ? Tone::caution
                                                                    : Tone::good}});
  }
  return table.empty() ? "" : format_table(table, style);
}

std::string format_failure(const Failure& failure, const ConsoleStyle& style) {
  std::string text = fmt::format("{}: {}\n", style.paint(Tone::bad, "error"),
                                 style.paint(Tone::strong, harmless_line(failure.what)));
  if (!failure.place.empty()) {
    text += fmt::format("  {} {}\n", style.paint(Tone::frame, "-->"), harmless_line(failure.place));
  }
  if (!failure.expected.empty() || !failure.found.empty()) {
    text += labelled("  expected: ", failure.expected) + labelled("     found: ", failure.found);
  }
  if (!failure.disassembly.empty()) {
    text += labelled("      code: ", failure.disassembly);
  }
  return text;
}

std::string format_coverage(const Result& result, const ConsoleStyle& style) {
  std::string text;
  std::size_t partial = 0;
  for (const FunctionReport& function : result.functions) {
    if (!function.unchecked_offsets.empty() &&
        (++partial <= shown_partial_functions || style.verbose)) {
      text += fmt::format(
          "unchecked: {} of {}: {}\n", counted(function.unchecked_offsets.size(), "instruction"),
          harmless_line(function.name), offset_list(function.unchecked_offsets, style));
    }
  }
  if (partial > shown_partial_functions && !style.verbose) {
    text += fmt::format("unchecked: instructions of {}\n",
                        counted(partial - shown_partial_functions, "more function"));
  }
  for (const std::string& sentence : result.confirmed) {
    text += labelled("confirmed: ", sentence);
  }
  for (const std::string& sentence : result.unchecked) {
    text += labelled("unchecked: ", sentence);
  }
  return text;
}

std::string format_program_end(const ProgramEnd& end) {
  if (!end.signal.empty()) {
    return labelled("program: ", "killed by " + end.signal);
  }
  return end.exit_status ? fmt::format("program: exited with status {}\n", *end.exit_status) : "";
}

} // namespace

std::string ConsoleStyle::paint(Tone tone, std::string_view text) const {
  constexpr std::array<std::string_view, 7> codes{"", "1", "2", "32", "1;31", "33", "34"};
  if (!color || tone == Tone::plain || text.empty()) {
    return std::string(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(tone)), text);
}

Tone tone_of(Status status) {
  return fails_run(status) ? Tone::bad : status == Status::unsupported ? Tone::caution : Tone::good;
}

std::string format_result_line(const Result& result, const ConsoleStyle& style) {
  std::string line =
      style.paint(tone_of(result.status), fmt::format("{:<11}", status_name(result.status))) + ' ' +
      harmless_line(cell_name(result));
  if (result.instructions_checked != 0) {
    line += style.paint(Tone::faint,
                        fmt::format(" ({})", counted(result.instructions_checked, "instruction")));
  }
  const std::string why = headline(result);
  return why.empty() ? line : line + ": " + harmless_line(why.substr(0, why.find('\n')));
}

std::string format_finding(const Finding& finding, const ConsoleStyle& style) {
  const bool is_warning = finding.severity == Severity::warning;
  const std::string_view kind = finding.expected ? "expected" : is_warning ? "warning" : "error";
  std::string text =
      fmt::format("{}: {}\n",
                  style.paint(finding.expected || is_warning ? Tone::caution : Tone::bad,
                              fmt::format("{}[{}]", kind, harmless_line(finding.code))),
                  style.paint(Tone::strong, harmless_line(finding.message)));
  if (!finding.function.empty() || !finding.offsets.empty()) {
    text += fmt::format("  {} {}{}\n", style.paint(Tone::frame, "-->"),
                        harmless_line(finding.function), offset_list(finding.offsets, style));
  }
  if (finding.expected && !style.verbose) {
    return text;
  }
  if (!finding.listing.empty()) {
    text += format_listing(finding, style);
  }
  text +=
      finding.code == program_failed
          ? "  = what it would have run next is unchecked; --program-status says what is expected\n"
          : fmt::format("  = {}: {}\n", severity_name(finding.severity), consequence_of(finding));
  if (finding.is_static) {
    text += "  = static: found by reading the code, not proved by execution\n";
  }
  if (!finding.backtrace.empty()) {
    text += labelled("  = backtrace: ", finding.backtrace);
  }
  return text;
}

std::string format_faults(const Result& result, const ConsoleStyle& style) {
  std::string text;
  if (const std::size_t end = result.reason.find('\n'); end != std::string::npos) {
    text += labelled("", result.reason.substr(end + 1)) + '\n';
  }
  for (const Failure& failure : result.failures) {
    text += format_failure(failure, style) + '\n';
  }
  for (const Finding& finding : result.findings) {
    text += format_finding(finding, style) + '\n';
  }
  for (const FunctionReport& function : result.functions) {
    if (!function.suggestion.empty()) {
      text += fmt::format("{}: for {}\n{}\n", style.paint(Tone::good, "suggestion"),
                          harmless_line(function.name), labelled("  ", function.suggestion));
    }
  }
  return text;
}

std::string format_notes(const Result& result, const ConsoleStyle& style) {
  std::string text = format_coverage(result, style);
  if (!result.cpu.empty()) {
    text += labelled("cpu: ", result.cpu);
  }
  if (result.program) {
    text += format_program_end(*result.program);
  }
  text += format_readers(result, style);
  if (!result.artifacts.empty()) {
    text += labelled("artifacts: ", result.artifacts);
  }
  if (!result.rerun.empty() && fails_run(result.status)) {
    text += "rerun: " + harmless_line(result.rerun) + '\n';
  }
  return text;
}

std::string format_details(const Result& result, const ConsoleStyle& style) {
  return format_faults(result, style) + format_notes(result, style);
}

} // namespace jitrig
