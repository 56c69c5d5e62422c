#include "harness/report/console.hpp"

#include "harness/report/escape.hpp"
#include "harness/report/explanations.hpp"
#include "harness/report/listing.hpp"
#include "harness/report/overview.hpp"
#include "harness/report/packed_results.hpp"
#include "harness/report/table.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

namespace jitrig {
namespace {

// The other formats hold everything; a terminal gets what a person can take in.
constexpr std::size_t shown_offsets = 8;
constexpr std::size_t shown_partial_functions = 3;
constexpr std::size_t shown_sentences = 6;
constexpr std::size_t shown_names = 4;
constexpr std::size_t listed_causes = 10; ///< With their instructions
constexpr std::size_t shown_causes = 30;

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
                                      {"has no table for", reader.has_no_table},
                                      {"is unchecked in", reader.unchecked}}) {
      if (count != 0) {
        parts.push_back(fmt::format(
            "{} {}", verb, parts.empty() ? counted(count, "function") : std::to_string(count)));
      }
    }
    table.push_back(
        {{table.empty() ? "readers:" : ""},
         {harmless_line(reader.name)},
         {join(parts, ", "), reader.gets_wrong != 0                        ? Tone::bad
                             : reader.has_no_table + reader.unchecked != 0 ? Tone::caution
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
          harmless_line(demangled(function.name)), offset_list(function.unchecked_offsets, style));
    }
  }
  if (partial > shown_partial_functions && !style.verbose) {
    text += fmt::format("unchecked: instructions of {}\n",
                        counted(partial - shown_partial_functions, "more function"));
  }
  for (const std::string& sentence : result.confirmed) {
    text += labelled("confirmed: ", sentence);
  }
  const std::size_t shown = style.verbose ? result.unchecked.size() : shown_sentences;
  for (const std::string& sentence : result.unchecked | std::views::take(shown)) {
    text += labelled("unchecked: ", sentence);
  }
  if (result.unchecked.size() > shown) {
    text += fmt::format("unchecked: {}, which -v shows\n",
                        counted(result.unchecked.size() - shown, "more thing"));
  }
  return text;
}

std::string format_program_end(const ProgramEnd& end) {
  if (!end.signal.empty()) {
    return labelled("program: ", "killed by " + end.signal);
  }
  return end.exit_status ? fmt::format("program: exited with status {}\n", *end.exit_status) : "";
}

/// `file` names its result, where there are several.
std::string format_heading(const Finding& finding, std::string_view file,
                           const ConsoleStyle& style) {
  const bool is_warning = finding.severity == Severity::warning;
  const std::string_view kind = finding.expected ? "expected" : is_warning ? "warning" : "error";
  const std::string text =
      fmt::format("{}: {}\n",
                  style.paint(finding.expected || is_warning ? Tone::caution : Tone::bad,
                              fmt::format("{}[{}]", kind, harmless_line(finding.code))),
                  style.paint(Tone::strong, harmless_line(finding.message)));
  const std::string source =
      harmless_line(finding.source) == finding.source
          ? fmt::format("at {}:{}", finding.source, finding.line)
          : fmt::format("at line {} of a file whose name is damaged", finding.line);
  std::vector<std::string> place{demangled(finding.function) + offset_list(finding.offsets, style),
                                 finding.line == 0 ? "" : source,
                                 file.empty() ? "" : fmt::format("in {}", file)};
  std::erase(place, "");
  return place.empty() ? text
                       : fmt::format("{}  {} {}\n", text, style.paint(Tone::frame, "-->"),
                                     harmless_line(join(place, " ")));
}

std::string format_evidence(const Finding& given, const ConsoleStyle& style) {
  const Finding finding = with_listing(given);
  const bool is_listed =
      !finding.listing.empty() && (style.verbose || finding.severity != Severity::warning);
  std::string text = is_listed ? format_listing(finding, style) : "";
  text +=
      finding.code == program_failed
          ? "  = what it would have run next is unchecked\n"
          : fmt::format("  = {}: {}\n", severity_name(finding.severity), consequence_of(finding));
  if (finding.is_static) {
    text += "  = static: found by reading the code, not proved by execution\n";
  }
  for (const std::string& trial : finding.trials) {
    text += labelled("  = ", trial);
  }
  return finding.backtrace.empty() ? text : text + labelled("  = backtrace: ", finding.backtrace);
}

std::string format_spread(const CommonCause& cause, std::span<const Result> results) {
  std::string text;
  // A result of `check` names the producer of each finding in its place, or above it.
  const bool is_static = results[cause.sites.front().result].engine.empty();
  if (is_static && !cause.owner.empty()) {
    text +=
        labelled("  = cause: ", cause.mechanism.empty() ? cause.owner : title_of(cause, results));
  }
  const std::size_t files = cause.sites.size();
  if (cause.findings > 1) {
    std::vector<std::string> names;
    for (const auto [result, finding] : cause.members()) {
      const std::string name = files > 1 ? results[result].scenario
                                         : demangled(results[result].findings[finding].function);
      if (!name.empty() && std::ranges::count(names, name) == 0) {
        names.push_back(name);
      }
      if (names.size() == shown_names) {
        break;
      }
    }
    text += "  = " + counted(cause.findings, "finding");
    text += cause.functions > 0 ? " in " + counted(cause.functions, "function") : "";
    text += files > 1 ? " of " + counted(files, "file") : "";
    if (const std::size_t all = files > 1 ? files : cause.functions; all > 1) {
      text += ": " + harmless_line(join(names, ", ")) + (all > names.size() ? ", ..." : "");
    }
    text += '\n';
  }
  if (!cause.packages.empty()) {
    text += labelled(cause.packages.size() == 1 ? "  = package: " : "  = packages: ",
                     join_first(cause.packages));
  }
  return text;
}

std::string format_advice(const Finding& finding) {
  const std::string_view step = next_step(finding);
  return (step.empty() ? "" : labelled("  = next: ", step)) +
         (explain(finding.code) ? labelled("  = help: ", "jitrig explain " + finding.code) : "");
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
  return format_heading(finding, "", style) +
         (finding.expected && !style.verbose ? "" : format_evidence(finding, style));
}

std::string format_causes(const Overview& overview, const ConsoleStyle& style) {
  const std::span<const Result> results = overview.results;
  const std::vector<CommonCause>& causes = overview.causes;
  const std::size_t shown = style.verbose ? causes.size() : std::min(causes.size(), shown_causes);
  std::string text;
  for (std::size_t index = 0; index < shown; ++index) {
    const CommonCause& cause = causes[index];
    const std::string_view library = library_of(cause.example(results));
    if (library != (index == 0 ? "" : library_of(causes[index - 1].example(results)))) {
      text += style.paint(Tone::strong, library.empty()
                                            ? "In the program's own code:"
                                            : "In the system's " + harmless_line(library) + ':') +
              "\n\n";
    }
    const bool is_full =
        style.verbose || (index < listed_causes && !cause.example(results).expected);
    const std::vector<CommonCause::Member> members = cause.members();
    for (const auto [result, number] :
         std::span(members).first(style.verbose ? members.size() : 1)) {
      const Finding& finding = results[result].findings[number];
      text += format_heading(finding, results.size() > 1 ? results[result].scenario : "", style);
      text += is_full ? format_evidence(finding, style) : "";
    }
    text += format_spread(cause, results) + (is_full ? format_advice(cause.example(results)) : "") +
            '\n';
  }
  return shown == causes.size() ? text
                                : fmt::format("{}{}, which -v shows\n\n", text,
                                              counted(causes.size() - shown, "more cause"));
}

std::string format_tally(const Overview& overview) {
  const std::span<const Result> results = overview.results;
  const std::vector<CommonCause>& causes = overview.causes;
  std::map<std::pair<bool, Severity>, std::size_t> counts;
  std::size_t findings = 0;
  for (const CommonCause& cause : causes) {
    const Finding& example = cause.example(results);
    ++counts[{example.expected, example.expected ? Severity::warning : example.severity}];
    findings += cause.findings;
  }
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [kind, count] : counts) {
    kinds.push_back(
        fmt::format("{} {}", count, kind.first ? "expected" : severity_name(kind.second)));
  }
  std::vector<std::string> parts;
  if (!causes.empty()) {
    parts.push_back(fmt::format("{} ({}) of {}", counted(causes.size(), "cause"), join(kinds, ", "),
                                counted(findings, "finding")));
  }
  if (overview.coverage) {
    parts.push_back(fmt::format("{}% of the chosen code checked", *overview.coverage));
  }
  std::vector<std::string> lines = describe_shares(overview.shares, results);
  if (!parts.empty()) {
    lines.push_back(join(parts, "; "));
  }
  return lines.empty() ? "" : labelled("summary: ", join(lines, "\n"));
}

std::string format_faults(const Overview& overview, const ConsoleStyle& style) {
  const Result& result = overview.results.front();
  std::string text;
  if (const std::size_t end = result.reason.find('\n'); end != std::string::npos) {
    text += labelled("", result.reason.substr(end + 1)) + '\n';
  }
  for (const Failure& failure : result.failures) {
    text += format_failure(failure, style) + '\n';
  }
  return text + format_causes(overview, style) + format_suggestions(result, style);
}

std::string format_suggestions(const Result& result, const ConsoleStyle& style) {
  std::string text;
  for (const FunctionReport& function : result.functions) {
    if (!function.suggestion.empty()) {
      text +=
          fmt::format("{}: for {}\n{}\n", style.paint(Tone::good, "suggestion"),
                      harmless_line(demangled(function.name)), labelled("  ", function.suggestion));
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
  // What `dump` would print is hardly more than what was typed.
  if (!result.rerun.empty() && !result.engine.empty() && fails_run(result.status)) {
    text += "rerun: " + harmless_line(result.rerun) + '\n';
  }
  return text;
}

std::string format_details(const Result& result, const ConsoleStyle& style) {
  return format_faults(Overview({&result, 1}), style) + format_notes(result, style);
}

} // namespace jitrig
