#pragma once

#include "harness/unwind/cfi/row_builder.hpp"

#include <functional>

namespace jitrig {

/// Writes rows in readelf's columns. A large library has millions of rows but few distinct cells,
/// so each cell is formatted once, and each line is the one before with its changes written over.
class RowTableWriter {
public:
  explicit RowTableWriter(const Abi& abi);

  /// Appends to `text`, and calls `flush` after each row. Throws `MalformedData` after the rows
  /// that could be built.
  void write(const Fde& fde, std::string& text, const std::function<void()>& flush);
  void write(const Row& row, std::string& text);

private:
  struct Column {
    DwarfRegister reg = 0;
    RegisterRule::Kind kind = RegisterRule::Kind::undefined;
    std::int64_t value = 0;
    std::size_t width = 0;
  };

  /// Padded cells, by a register or a kind of rule and by a number.
  class CellCache {
  public:
    explicit CellCache(std::size_t width) : width_(width) {}
    template <typename Format>
    const std::string& find(std::uint32_t tag, std::int64_t number, const Format& format);

  private:
    struct Entry {
      std::uint32_t tag = 0;
      std::int64_t number = 0;
      std::string cell{};
    };

    static constexpr std::size_t capacity = 1024;

    std::size_t width_;
    std::vector<Entry> entries_ = std::vector<Entry>(capacity);
  };

  void add_column(DwarfRegister reg);
  void add_columns(ByteView instructions, const Fde& fde);
  void write_heading(DwarfRegister return_column, std::string& text);
  void write_row(const Row& row, bool has_cfa, std::string& text);
  void overwrite(std::size_t position, std::size_t& width, const std::string& cell);

  const Abi& abi_;
  CellCache cfa_cells_;
  CellCache rule_cells_;
  CellCache name_cells_;
  std::string heading_; ///< Up to the first register.
  std::vector<Column> columns_;
  std::string line_;
  Address address_ = 0; ///< The one in `line_`.
  std::size_t cfa_width_ = 0;
};

} // namespace jitrig
