#pragma once

#include "harness/unwind/cfi/row_builder.hpp"

#include <map>

namespace jitrig {

/// A row depends on all the instructions before it, so finding each row of a long FDE from the
/// start would take quadratic time. This keeps builders that were stopped along the way.
class RowBookmarks {
public:
  /// `forgets_cie` is as for `RowBuilder`.
  explicit RowBookmarks(bool forgets_cie = false) : forgets_cie_(forgets_cie) {}

  /// A builder that has passed only rows that end at or before `address`, and nearly all of those.
  /// The FDE must outlive this object.
  RowBuilder resume_before(const Fde& fde, Address address);

private:
  std::vector<RowBuilder> mark(const Fde& fde) const;

  bool forgets_cie_;
  std::map<const Fde*, std::vector<RowBuilder>> marks_;
};

} // namespace jitrig
