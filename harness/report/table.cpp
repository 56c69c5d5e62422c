#include "harness/report/table.hpp"

#include "harness/report/escape.hpp"

#include <algorithm>

namespace jitrig {
namespace {

std::size_t count_characters(std::string_view utf8) {
  return static_cast<std::size_t>(std::ranges::count_if(
      utf8, [](char letter) { return (static_cast<unsigned char>(letter) & 0xc0U) != 0x80; }));
}

std::string cell_text(const TableCell& cell) {
  std::string text = cell.text;
  std::ranges::replace(text, '\t', ' ');
  return harmless_line(text);
}

} // namespace

std::string format_table(const Table& table, const ConsoleStyle& style) {
  std::vector<std::size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], count_characters(cell_text(row[column])));
    }
  }
  std::string lines;
  for (const auto& row : table) {
    std::size_t padding = 0;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string text = cell_text(row[column]);
      if (!text.empty()) {
        lines += std::string(padding, ' ') + style.paint(row[column].tone, text);
        padding = 0;
      }
      padding += widths[column] - count_characters(text) + 2;
    }
    lines += '\n';
  }
  return lines;
}

} // namespace jitrig
