#pragma once

// Results as text for a terminal. Whatever a result holds comes out harmless.

#include "harness/report/result.hpp"

#include <span>
#include <string_view>

namespace jitrig {

struct Overview;

enum class Tone : std::uint8_t { plain, strong, faint, good, bad, caution, frame };

struct ConsoleStyle {
  bool color = false;
  std::size_t width = 100; ///< Where the matrix wraps.
  /// Shows every finding in full, and all that is unchecked.
  bool verbose = false;

  std::string paint(Tone tone, std::string_view text) const;
};

Tone tone_of(Status status);

/// The status, the cell and its headline, on one line with no newline.
std::string format_result_line(const Result& result, const ConsoleStyle& style);
std::string format_finding(const Finding& finding, const ConsoleStyle& style);
/// Each cause once, by its worst finding. Where there are several results, places name theirs.
std::string format_causes(const Overview& overview, const ConsoleStyle& style);
/// One line: the causes by severity, and the coverage. Empty when there is neither.
std::string format_tally(const Overview& overview);
/// The failures, causes and suggestions of a single result.
std::string format_faults(const Overview& overview, const ConsoleStyle& style);
std::string format_suggestions(const Result& result, const ConsoleStyle& style);
/// What was unchecked, how the program ended, the artifacts and the rerun command.
std::string format_notes(const Result& result, const ConsoleStyle& style);
/// Both. Empty when there is nothing to say.
std::string format_details(const Result& result, const ConsoleStyle& style);

} // namespace jitrig
