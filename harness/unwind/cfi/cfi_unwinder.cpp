#include "harness/unwind/cfi/cfi_unwinder.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/cfi/listing.hpp"
#include "harness/unwind/cfi/row_builder.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

void trace_fde_search(const CfiTable& table, Address address) {
  const Fde* fde = table.find(address);
  trace(Trace::table_search,
        fmt::format("{:#x} among {}: {}", address, counted(table.fdes().size(), "FDE"),
                    fde == nullptr ? "none holds it"
                                   : fmt::format("the one at {} holds {:#x}..{:#x}", fde->place(),
                                                 fde->range.begin, fde->range.end)));
}

void trace_entries(const Fde& fde) {
  trace(Trace::unwind_info, fmt::format("{}\n{}{}\n{}", to_hex(fde.cie->bytes),
                                        list_entry(*fde.cie), to_hex(fde.bytes), list_entry(fde)));
}

std::variant<Row, UnwindStop> build_row_at(const Abi& abi, const Fde& fde, Address address) {
  try {
    for (RowBuilder builder(fde); builder.next();) {
      const Row& row = builder.row();
      const bool holds = row.range.contains(address);
      if (tracing(Trace::row_building)) {
        trace(Trace::row_building,
              fmt::format("{:#x}..{:#x} {}{}", row.range.begin, row.range.end, notation(abi, row),
                          holds ? fmt::format("  <- holds {:#x}", address) : ""));
      }
      if (holds && builder.has_cfa()) {
        return row;
      }
      if (holds) {
        break;
      }
    }
  } catch (const MalformedData& error) {
    return UnwindStop{UnwindStop::Reason::malformed, error.what()};
  }
  return UnwindStop{UnwindStop::Reason::malformed,
                    fmt::format("the FDE at {} defines no CFA at {:#x}", fde.place(), address)};
}

void narrow_row(std::variant<Row, UnwindStop>& found, AddressRange limit) {
  if (Row* row = std::get_if<Row>(&found)) {
    row->range = {std::max(row->range.begin, limit.begin), std::min(row->range.end, limit.end)};
  }
}

} // namespace

const CfiTable& CfiUnwinder::table(Memory& memory) {
  if (!table_from_memory_ && object_.cfi().has_indirect_addresses()) {
    table_from_memory_ = std::make_unique<CfiTable>(object_, &memory);
  }
  return table_from_memory_ ? *table_from_memory_ : object_.cfi();
}

std::variant<Row, UnwindStop> CfiUnwinder::find_row(const FrameAddress& pc, Memory& memory) {
  const Address address = lookup_address(abi(), pc);
  const CfiTable& cfi = table(memory);
  if (tracing(Trace::table_search)) {
    trace_fde_search(cfi, address);
  }
  const RangeIndex::Piece* piece = cfi.index().find(address);
  if (piece == nullptr) {
    if (object_.exidx().find(address) != nullptr) {
      std::variant<Row, UnwindStop> found = ExidxUnwinder(object_).find_row(pc, memory);
      narrow_row(found, cfi.index().gap_around(address));
      return found;
    }
    std::string detail = fmt::format("no FDE covers {:#x}", address);
    if (!cfi.problems().empty()) {
      detail += fmt::format(" (one could not be read: {})", cfi.problems().front());
    }
    return UnwindStop{UnwindStop::Reason::no_rows, detail};
  }
  const Fde& fde = cfi.fdes()[piece->item];
  if (tracing(Trace::unwind_info)) {
    trace_entries(fde);
  }
  std::variant<Row, UnwindStop> found = build_row_at(abi(), fde, address);
  narrow_row(found, piece->range); // Another FDE may take over within this one.
  return found;
}

} // namespace jitrig
