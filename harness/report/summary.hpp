#pragma once

// A whole run at a glance.

#include "harness/report/console.hpp"

namespace jitrig {

/// The results' targets, in the registry's order.
std::vector<std::string> matrix_columns(std::span<const Result> results);
/// Scenarios by targets. A place shows the worst of its engines and debuggers.
std::string format_matrix(std::span<const Result> results, const ConsoleStyle& style);
/// Where debuggers disagree, and where hosts do. Empty when none does.
std::string format_disagreements(std::span<const Result> results, const ConsoleStyle& style);
/// Each distinct thing that went unchecked in a cell that held, with how many cells it concerns.
std::string format_unchecked(std::span<const Result> results);
/// "12 PASS, 1 FAIL; 1866 instructions checked", and a newline.
std::string format_totals(std::span<const Result> results, const ConsoleStyle& style);

} // namespace jitrig
