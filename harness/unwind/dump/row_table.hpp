#pragma once

#include "harness/unwind/cfi/row_builder.hpp"

#include <functional>

namespace jitrig {

/// Writes rows in readelf's columns. It keeps its buffers from one FDE to the next, and formats a
/// cell only when its rule changes, because a large library has millions of rows.
class RowTableWriter {
public:
  explicit RowTableWriter(const Abi& abi) : abi_(abi) {}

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

  void add_column(DwarfRegister reg);
  void add_columns(ByteView instructions, const Fde& fde);
  void write_heading(DwarfRegister return_column, std::string& text);
  void write_row(const Row& row, bool has_cfa, std::string& text);

  const Abi& abi_;
  std::vector<Column> columns_;
  std::string cells_; ///< The register columns of the last row.
};

} // namespace jitrig
