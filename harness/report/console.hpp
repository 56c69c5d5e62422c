#pragma once

// Results as text for a terminal. Whatever a result holds comes out harmless.

#include "harness/report/result.hpp"

#include <string_view>

namespace jitrig {

enum class Tone : std::uint8_t { plain, strong, faint, good, bad, caution, frame };

struct ConsoleStyle {
  bool color = false;
  std::size_t width = 100; ///< Where the matrix wraps.
  /// Also shows expected findings in full, and lists every unchecked instruction.
  bool verbose = false;

  std::string paint(Tone tone, std::string_view text) const;
};

Tone tone_of(Status status);

/// The status, the cell and its headline, on one line with no newline.
std::string format_result_line(const Result& result, const ConsoleStyle& style);
std::string format_finding(const Finding& finding, const ConsoleStyle& style);
/// Failures, findings and suggestions.
std::string format_faults(const Result& result, const ConsoleStyle& style);
/// What was unchecked, how the program ended, the artifacts and the rerun command.
std::string format_notes(const Result& result, const ConsoleStyle& style);
/// Both. Empty when there is nothing to say.
std::string format_details(const Result& result, const ConsoleStyle& style);

} // namespace jitrig
