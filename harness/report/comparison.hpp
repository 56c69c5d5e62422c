#pragma once

// How one run differs from an earlier one, for a pull request.

#include "harness/report/console.hpp"

namespace jitrig {

/// Of one cause.
struct Change {
  enum class Kind : std::uint8_t {
    added,
    spreading, ///< To far more functions, to more registers, or to call sites.
    mended,
    unseen, ///< It did not recur, but not all of its code ran.
  };

  Kind kind = Kind::added;
  std::string target{};
  std::string code{};
  Severity severity = Severity::async;
  std::string place{};
  std::string example{}; ///< A function that has it, or had.
  std::string message{};
  std::uint64_t functions_before = 0;
  std::uint64_t functions_after = 0;
};

/// Whether any error is new or spreading.
bool is_worse(std::span<const Change> changes);

std::string format_changes(std::span<const Change> changes, const ConsoleStyle& style);
/// In GitHub's dialect, for a job summary. `results` are the later run's.
std::string markdown_report(std::span<const Change> changes, std::span<const Result> results);
bool is_markdown_report(std::string_view text);

} // namespace jitrig
