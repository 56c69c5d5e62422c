#pragma once

#include "harness/object/tables/exidx_table.hpp"
#include "harness/unwind/unwinder.hpp"

namespace jitrig {

/// The row for the calls within an entry's code: `no_rows` when it says that it cannot be unwound.
std::variant<Row, UnwindStop> exidx_row(const ObjectFile& object, const ExidxEntry& entry);
/// The entry's word, and a line for each instruction with its bytes.
std::string list_entry(const ObjectFile& object, const ExidxEntry& entry);

/// Rows from .ARM.exidx, which describes a function's body and so holds only at call sites.
class ExidxUnwinder final : public Unwinder {
public:
  explicit ExidxUnwinder(const ObjectFile& object) : Unwinder(object.abi()), object_(object) {}

  std::variant<Row, UnwindStop> find_row(const FrameAddress& pc, Memory& memory) override;

private:
  ObjectFile object_;
};

} // namespace jitrig
