#include "harness/explain/dump/row_table.hpp"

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

std::string_view without_padding(std::string_view line) {
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

} // namespace

template <typename Format>
const std::string& RowTableWriter::CellCache::find(std::uint32_t tag, std::int64_t number,
                                                   const Format& format) {
  Entry& entry = entries_[(static_cast<std::uint64_t>(number) / 4 + tag * 37) % capacity];
  if (entry.cell.empty() || entry.tag != tag || entry.number != number) {
    entry = {tag, number, padded(format(), width_)};
  }
  return entry.cell;
}

RowTableWriter::RowTableWriter(const Abi& abi)
    : abi_(abi), cfa_cells_(cfa_column_width), rule_cells_(register_column_width),
      name_cells_(register_column_width),
      heading_(padded("   LOC", abi.address_size * 2U + 1) + padded("CFA", cfa_column_width)) {}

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
  text += heading_;
  line_.assign(heading_.size() + columns_.size() * register_column_width, ' ');
  std::fill_n(line_.begin(), abi_.address_size * 2, '0');
  address_ = 0;
  cfa_width_ = cfa_column_width;
  std::size_t position = heading_.size();
  for (Column& column : columns_) {
    text += name_cells_.find(column.reg, return_column,
                             [&] { return column_name(abi_, column.reg, return_column); });
    column.width = register_column_width;
    line_[position] = 'u';
    position += column.width;
  }
  text.resize(without_padding(text).size());
  text += '\n';
}

void RowTableWriter::overwrite(std::size_t position, std::size_t& width, const std::string& cell) {
  if (cell.size() == width) {
    std::ranges::copy(cell, line_.data() + position);
  } else {
    line_.replace(position, width, cell);
    width = cell.size();
  }
}

void RowTableWriter::write_row(const Row& row, bool has_cfa, std::string& text) {
  static const RegisterRule no_rule;
  std::size_t position = abi_.address_size * std::size_t{2};
  char* digit = line_.data() + position;
  const Address address = abi_.wrap(row.range.begin);
  for (Address now = address; now != address_; now >>= 4U, address_ >>= 4U) {
    *--digit = "0123456789abcdef"[now & 0xfU];
  }
  address_ = address;

  const auto cfa_text = [&] { return has_cfa ? notation(abi_, row.cfa) : "u"; };
  if (has_cfa && row.cfa.expression.empty()) {
    overwrite(++position, cfa_width_, cfa_cells_.find(row.cfa.reg, row.cfa.offset, cfa_text));
  } else {
    overwrite(++position, cfa_width_, padded(cfa_text(), cfa_column_width));
  }
  position += cfa_width_;

  auto next = row.rules.begin();
  for (Column& column : columns_) {
    const RegisterRule& rule =
        next != row.rules.end() && next->reg == column.reg ? *next++ : no_rule;
    if (rule.kind != column.kind || rule.value != column.value) {
      column.kind = rule.kind;
      column.value = rule.value;
      overwrite(position, column.width,
                rule_cells_.find(static_cast<std::uint32_t>(rule.kind), rule.value,
                                 [&] { return notation(abi_, rule); }));
    }
    position += column.width;
  }
  if (row.return_address_signed) {
    text.append(line_).append("signed");
  } else {
    text += without_padding(line_);
  }
  text += '\n';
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
