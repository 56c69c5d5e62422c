#include "harness/unwind/cfi/cfi_unwinder.hpp"

#include "harness/support/text.hpp"
#include "harness/unwind/cfi/dialects.hpp"
#include "harness/unwind/cfi/listing.hpp"
#include "harness/unwind/cfi/row_builder.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/notation.hpp"
#include "harness/unwind/trace.hpp"
#include "targets/elf_facts.hpp"

#include <dwarf.h>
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

std::variant<Row, UnwindStop> build_row_at(const Abi& abi, const Fde& fde, Address address,
                                           const ReaderProfile& profile, RowBookmarks& bookmarks) {
  try {
    // A trace shows every row up to the one that is found.
    const Address from = tracing(Trace::row_building) ? fde.range.begin : address;
    for (RowBuilder builder = bookmarks.resume_before(fde, from); builder.next();) {
      const Row& row = builder.row();
      const bool holds = row.range.contains(address);
      if (tracing(Trace::row_building)) {
        trace(Trace::row_building,
              fmt::format("{:#x}..{:#x} {}{}", row.range.begin, row.range.end, notation(abi, row),
                          holds ? fmt::format("  <- holds {:#x}", address) : ""));
      }
      if (holds && builder.has_cfa()) {
        Row read = row;
        read_as(profile, *fde.cie, read);
        return read;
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

/// A process finds a file's .eh_frame by its search table. Without one, only a static program's
/// start-up code registers it.
bool can_find_eh_frame(const ObjectFile& object) {
  const bool is_static = object.interpreter().empty() && !object.is_position_independent();
  return !object.is_linked_program() ||
         (!elf_facts(object.abi()).has_exidx &&
          (is_static || object.find_section(".eh_frame_hdr") != nullptr));
}

bool has_narrow_search_table(const ObjectFile& object) {
  const ObjectSection* header = object.find_section(".eh_frame_hdr");
  return header != nullptr && header->bytes.size() >= 4 && header->bytes[2] != DW_EH_PE_omit &&
         header->bytes[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

bool is_read(const ReaderProfile& profile, const ObjectFile& object, const Fde& fde) {
  if (!fde.cie->section->is_eh_frame) {
    return profile.debug_frame != DebugFrameUse::never;
  }
  // A JIT that gives perf a table means it to be read, so there that is a fault instead.
  if (profile.needs_search_table && object.is_linked_program()) {
    return has_narrow_search_table(object);
  }
  return profile.role != Reader::exceptions || can_find_eh_frame(object);
}

const RangeIndex::Piece* find_piece(const ReaderProfile& profile, const ObjectFile& object,
                                    const CfiTable& cfi, Address address) {
  const RangeIndex::Piece* preferred =
      profile.debug_frame == DebugFrameUse::first ? cfi.debug_frame_index().find(address) : nullptr;
  const RangeIndex::Piece* piece = preferred != nullptr ? preferred : cfi.index().find(address);
  return piece != nullptr && is_read(profile, object, cfi.fdes()[piece->item]) ? piece : nullptr;
}

const ReaderProfile& plain_dwarf() {
  static const ReaderProfile profile{.role = Reader::perf,
                                     .debug_frame = DebugFrameUse::as_last_resort};
  return profile;
}

} // namespace

CfiUnwinder::CfiUnwinder(const ObjectFile& object, const ReaderProfile* profile)
    : Unwinder(object.abi()), object_(object),
      profile_(profile != nullptr ? *profile : plain_dwarf()),
      bookmarks_(!profile_.takes(Dialect::restored_cie_rule)) {}

bool has_table_for(const ReaderProfile& profile, const ObjectFile& object, Address address) {
  const ExidxEntry* entry = object.exidx().find(address);
  return find_piece(profile, object, object.cfi(), address) != nullptr ||
         (entry != nullptr && !entry->cannot_unwind());
}

std::string CfiUnwinder::why_hidden(const Fde& fde, Address address) {
  if (profile_.needs_search_table && !has_narrow_search_table(object_)) {
    return fmt::format("{} needs a search table in .eh_frame_hdr, with entries of 4 bytes",
                       profile_.name);
  }
  const ObjectSection* header = profile_.role != Reader::debugger && fde.cie->section->is_eh_frame
                                    ? object_.find_section(".eh_frame_hdr")
                                    : nullptr;
  if (header == nullptr) {
    return "";
  }
  try {
    if (!search_table_) {
      search_table_ = read_search_table(abi(), object_.byte_order(), *header);
    }
  } catch (const MalformedData& error) {
    return fmt::format(".eh_frame_hdr cannot be read: {}", error.what());
  }
  if (!search_table_->entries) {
    return "";
  }
  // The same halving as theirs, since the entries may not be sorted.
  const std::vector<SearchTable::Entry>& entries = *search_table_->entries;
  std::size_t low = 0;
  for (std::size_t high = entries.size(); high - low > 1;) {
    const std::size_t middle = (low + high) / 2;
    (abi().without_mode(entries[middle].code) <= address ? low : high) = middle;
  }
  const std::vector<Fde>& fdes = object_.cfi().fdes();
  const auto address_of_entry = [](const Fde& each) {
    const CfiSection& section = *each.cie->section;
    return section.is_eh_frame ? section.address_of(each.bytes) : ~Address{0};
  };
  const auto found = entries.empty()
                         ? fdes.end()
                         : std::ranges::lower_bound(fdes, entries[low].fde, {}, address_of_entry);
  // Where linkers fold identical code, one of several FDEs stands for it.
  return found != fdes.end() && address_of_entry(*found) == entries[low].fde &&
                 found->range.contains(address)
             ? ""
             : "the search table in .eh_frame_hdr does not lead to this code's FDE";
}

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
  const RangeIndex::Piece* piece = find_piece(profile_, object_, cfi, address);
  if (piece == nullptr) {
    if (object_.exidx().find(address) != nullptr) {
      std::variant<Row, UnwindStop> found = ExidxUnwinder(object_).find_row(pc, memory);
      if (profile_.role != Reader::exceptions) {
        narrow_row(found, cfi.index().gap_around(address));
      }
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
  if (std::string why = why_hidden(fde, address); !why.empty()) {
    return UnwindStop{UnwindStop::Reason::ignored, std::move(why)};
  }
  std::variant<Row, UnwindStop> found = build_row_at(abi(), fde, address, profile_, bookmarks_);
  if (const Row* row = std::get_if<Row>(&found)) {
    const bool lands = std::holds_alternative<ReturnAddress>(pc);
    if (std::string why = why_refused(profile_, abi(), *row, lands); !why.empty()) {
      return UnwindStop{UnwindStop::Reason::ignored, std::move(why)};
    }
  }
  narrow_row(found, piece->range); // Another FDE may take over within this one.
  return found;
}

} // namespace jitrig
