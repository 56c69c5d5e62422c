#pragma once

#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/search_table.hpp"
#include "harness/unwind/cfi/row_bookmarks.hpp"
#include "harness/unwind/reader_profiles.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// Rows from the table that a reader uses, as it reads them. Exceptions have .eh_frame, by way of
/// its search table, or ARM's tables where there are those. The others turn to ARM's tables for
/// code that has no FDE.
class CfiUnwinder final : public Unwinder {
public:
  /// With no profile, it takes all of DWARF from either section, and prefers .eh_frame.
  explicit CfiUnwinder(const ObjectFile& object, const ReaderProfile* profile = nullptr);

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  const CfiTable& table(Memory& memory);

  /// Why a search does not come to the FDE; empty when it does.
  std::string why_hidden(const Fde& fde, Address address);

  ObjectFile object_;
  const ReaderProfile& profile_;
  std::optional<SearchTable> search_table_;
  std::unique_ptr<CfiTable> table_from_memory_;
  RowBookmarks bookmarks_;
};

/// Whether the object has rows at an address, in a table that the reader uses.
bool has_table_for(const ReaderProfile& profile, const ObjectFile& object, Address address);

} // namespace jitrig
