#include "harness/report/comparison.hpp"

#include "harness/report/coverage.hpp"
#include "harness/report/escape.hpp"
#include "harness/report/summary.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace jitrig {
namespace {

constexpr std::string_view markdown_heading = "### jitrig: ";

std::string_view name_of(Change::Kind kind) {
  constexpr std::array<std::string_view, 4> names{"new", "spreading", "mended", "not seen"};
  return names.at(static_cast<std::size_t>(kind));
}

bool is_for_the_worse(const Change& change) {
  return change.kind <= Change::Kind::spreading && change.severity != Severity::warning;
}

/// "1 new, 0 spreading, 2 mended".
std::string count_changes(std::span<const Change> changes) {
  using Kind = Change::Kind;
  std::vector<std::string> parts;
  for (const Kind kind : {Kind::added, Kind::spreading, Kind::mended, Kind::unseen}) {
    if (const auto count = std::ranges::count(changes, kind, &Change::kind);
        count != 0 || kind != Kind::unseen) {
      parts.push_back(fmt::format("{} {}", count, name_of(kind)));
    }
  }
  return join(parts, ", ");
}

std::string describe_example(const Change& change) {
  const bool adds_name = !change.example.empty() && change.place != "in " + change.example;
  return (adds_name ? change.example + ": " : "") + change.message;
}

/// A backslash makes any punctuation plain, even in a table. A summary may have 1 MiB.
std::string markdown_text(std::string_view text) {
  constexpr std::size_t max_size = 400;
  std::string plain;
  for (const char letter : harmless_line(text.substr(0, max_size))) {
    plain += std::ispunct(static_cast<unsigned char>(letter)) != 0 && letter != ',' ? "\\" : "";
    plain += letter;
  }
  return text.size() > max_size ? plain + "..." : plain;
}

} // namespace

bool is_worse(std::span<const Change> changes) {
  return std::ranges::any_of(changes, is_for_the_worse);
}

std::string format_changes(std::span<const Change> changes, const ConsoleStyle& style) {
  std::string text;
  for (const Change& change : changes) {
    const Tone tone = is_for_the_worse(change)              ? Tone::bad
                      : change.kind == Change::Kind::mended ? Tone::good
                                                            : Tone::caution;
    text += fmt::format(
        "{} {}\n           {}\n", style.paint(tone, fmt::format("{:<10}", name_of(change.kind))),
        harmless_line(fmt::format("{} {} ({}) {}; functions: {} before, {} now", change.target,
                                  change.code, severity_name(change.severity), change.place,
                                  change.functions_before, change.functions_after)),
        harmless_line(describe_example(change)));
  }
  return text + count_changes(changes) + '\n';
}

std::string markdown_report(std::span<const Change> changes, std::span<const Result> results) {
  constexpr std::size_t max_rows = 100;
  std::string text = fmt::format("{}{}\n\n", markdown_heading, count_changes(changes));
  if (!changes.empty()) {
    text += "| | Target | Fault | Severity | Where | Functions | For example |\n"
            "|---|---|---|---|---|---|---|\n";
  }
  for (const Change& change : changes.first(std::min(changes.size(), max_rows))) {
    const char* stress = is_for_the_worse(change) ? "**" : "";
    text += fmt::format("| {0}{1}{0} | {2} | {3} | {4} | {5} | {6} → {7} | {8} |\n", stress,
                        name_of(change.kind), markdown_text(change.target),
                        markdown_text(change.code), severity_name(change.severity),
                        markdown_text(change.place), change.functions_before,
                        change.functions_after, markdown_text(describe_example(change)));
  }
  if (changes.size() > max_rows) {
    text += fmt::format("\n`jitrig report --compare` prints {} more.\n", changes.size() - max_rows);
  }
  text += '\n' + format_totals(results, {});
  for (const std::string& line : describe_shares(results)) {
    text += "- " + markdown_text(trim(line)) + '\n';
  }
  return text;
}

bool is_markdown_report(std::string_view text) { return text.starts_with(markdown_heading); }

} // namespace jitrig
