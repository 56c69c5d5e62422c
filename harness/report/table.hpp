#pragma once

#include "harness/report/console.hpp"

namespace jitrig {

struct TableCell {
  std::string text{};
  Tone tone = Tone::plain;
};

using Table = std::vector<std::vector<TableCell>>;

/// Aligns the columns to the left, two spaces apart, and makes the text harmless.
std::string format_table(const Table& table, const ConsoleStyle& style);

} // namespace jitrig
