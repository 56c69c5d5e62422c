#pragma once

#include "harness/object/tables/cfi_table.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// Rows from .eh_frame and .debug_frame, and from ARM's tables for code that has no FDE.
class CfiUnwinder final : public Unwinder {
public:
  explicit CfiUnwinder(const ObjectFile& object) : Unwinder(object.abi()), object_(object) {}

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  const CfiTable& table(Memory& memory);

  ObjectFile object_;
  std::unique_ptr<CfiTable> table_from_memory_;
};

} // namespace jitrig
