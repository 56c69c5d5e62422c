#include "harness/unwind/dump/row_table.hpp"

#include "harness/unwind/notation.hpp"

namespace jitrig {
namespace {

constexpr std::size_t cfa_column_width = 9;
constexpr std::size_t register_column_width = 6;

/// Pads to the column's width, with at least one space.
std::string padded(std::string cell, std::size_t width) {
  cell.resize(std::max(width, cell.size() + 1), ' ');
  return cell;
}

void end_table_line(std::string& text) {
  text.resize(text.find_last_not_of(' ') + 1);
  text += '\n';
}

} // namespace

void RowTableWriter::add_column(DwarfRegister reg) {
  const auto place = std::ranges::lower_bound(columns_, reg, {}, &Column::reg);
  if (place != columns_.end() && place->reg == reg) {
    return;
  }
  if (columns_.size() == max_rules_per_row) {
    throw MalformedData("it has rules for more than the limit of " +
                        std::to_string(max_rules_per_row) + " registers");
  }
  columns_.insert(place, {.reg = reg});
}

void RowTableWriter::add_columns(ByteView instructions, const Fde& fde) {
  for (ByteReader reader(instructions, fde.cie->section->order); !reader.at_end();) {
    CfiInstruction instruction;
    try {
      instruction = read_cfi_instruction(reader, *fde.cie, fde.range.begin);
    } catch (const MalformedData&) {
      return; // Building the rows meets it again, and says where.
    }
    if (instruction.action == CfiInstruction::Action::set_rule) {
      add_column(instruction.reg);
    } else if (instruction.action == CfiInstruction::Action::save_window) {
      for (DwarfRegister reg = first_window_register; reg <= last_window_register; ++reg) {
        add_column(reg);
      }
    }
  }
}

void RowTableWriter::write_heading(DwarfRegister return_column, std::string& text) {
  text += padded("   LOC", abi_.address_size * 2U + 1);
  text += padded("CFA", cfa_column_width);
  cells_.clear();
  for (Column& column : columns_) {
    text += padded(column_name(abi_, column.reg, return_column), register_column_width);
    column.width = register_column_width;
    cells_ += 'u';
    cells_.append(column.width - 1, ' ');
  }
  end_table_line(text);
}

void RowTableWriter::write_row(const Row& row, bool has_cfa, std::string& text) {
  static const RegisterRule no_rule;
  auto next = row.rules.begin();
  std::size_t position = 0;
  for (Column& column : columns_) {
    const RegisterRule& rule =
        next != row.rules.end() && next->reg == column.reg ? *next++ : no_rule;
    if (rule.kind != column.kind || rule.value != column.value) {
      const std::string cell = padded(notation(abi_, rule), register_column_width);
      cells_.replace(position, column.width, cell);
      column = {column.reg, rule.kind, rule.value, cell.size()};
    }
    position += column.width;
  }
  append_address(text, abi_, row.range.begin);
  text += ' ';
  text += padded(has_cfa ? notation(abi_, row.cfa) : "u", cfa_column_width);
  text += cells_;
  if (row.return_address_signed) {
    text += "signed";
  }
  end_table_line(text);
}

void RowTableWriter::write(const Fde& fde, std::string& text, const std::function<void()>& flush) {
  columns_.clear();
  add_columns(fde.cie->instructions, fde);
  add_columns(fde.instructions, fde);
  write_heading(fde.cie->return_column, text);
  for (RowBuilder builder(fde); builder.next(); flush()) {
    write_row(builder.row(), builder.has_cfa(), text);
  }
}

void RowTableWriter::write(const Row& row, std::string& text) {
  columns_.clear();
  for (const RegisterRule& rule : row.rules) {
    add_column(rule.reg);
  }
  write_heading(row.return_column, text);
  write_row(row, true, text);
}

} // namespace jitrig
