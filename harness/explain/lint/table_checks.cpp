#include "harness/explain/lint/linter.hpp"
#include "harness/object/covered_ranges.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/search_table.hpp"
#include "harness/support/text.hpp"
#include "harness/unwind/exidx/exidx_unwinder.hpp"
#include "harness/unwind/sframe/sframe_table.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>

namespace jitrig {
namespace {

std::string name_fde(const Fde& fde) {
  return fmt::format("the FDE at {} ({:#x}..{:#x})", fde.place(), fde.range.begin, fde.range.end);
}

/// Ascending by address.
std::vector<const Fde*> live_fdes(const CfiTable& table) {
  std::vector<const Fde*> fdes;
  for (const Fde& fde : table.fdes()) {
    if (!fde.discarded && fde.range.size() != 0) {
      fdes.push_back(&fde);
    }
  }
  std::ranges::stable_sort(fdes, {}, [](const Fde* fde) { return fde->range.begin; });
  return fdes;
}

void lint_overlaps(Linter& linter, const std::vector<const Fde*>& fdes) {
  // The two sections may well describe the same code.
  std::array<const Fde*, 2> furthest{};
  for (const Fde* fde : fdes) {
    const Fde*& earlier = furthest[fde->cie->section->is_eh_frame ? 1 : 0];
    // A linker keeps every copy of an inline function's entry in .debug_frame.
    const bool is_copy = earlier != nullptr && earlier->range == fde->range &&
                         !fde->cie->section->is_eh_frame && linter.object().is_linked_program();
    if (earlier != nullptr && earlier->range.overlaps(fde->range) && !is_copy) {
      linter.report("overlapping-fdes", Severity::object,
                    fmt::format("{} overlaps {}", name_fde(*fde), name_fde(*earlier)),
                    {fde->range.begin});
    }
    if (earlier == nullptr || fde->range.end > earlier->range.end) {
      earlier = fde;
    }
  }
}

/// The address in the code that `address` would be, but for its upper 32 bits.
std::optional<Address> untruncated(const std::vector<AddressRange>& code, Address address) {
  for (const AddressRange range : code) {
    if (const std::uint64_t offset = (address - range.begin) & low_bits(32);
        offset < range.size()) {
      return range.begin + offset;
    }
  }
  return std::nullopt;
}

void lint_placement(Linter& linter, const std::vector<const Fde*>& fdes) {
  const std::vector<AddressRange> ranges = linter.object().code_ranges();
  const CoveredRanges code(ranges);
  const bool overflow_is_reported =
      std::ranges::count(linter.object().relocation_problems(), RelocationProblem::Kind::overflow,
                         &RelocationProblem::kind) != 0;
  std::size_t strays = 0;
  for (const Fde* fde : fdes) {
    if (fde->had_mode_bit) {
      linter.report("mode-bit-in-fde", Severity::object,
                    name_fde(*fde) + " has the mode bit in its address, which only a symbol should",
                    {fde->range.begin});
    }
    const std::optional<AddressRange> gap = code.first_gap(fde->range);
    // A signal frame's FDE starts early, for unwinders that look up the address before it.
    if (!gap || overflow_is_reported ||
        (fde->cie->signal_frame && gap->begin == fde->range.begin && *gap != fde->range)) {
      continue;
    }
    const bool wholly = *gap == fde->range;
    const bool may_overflow = fde->cie->address_encoding != DW_EH_PE_absptr;
    const auto meant = wholly && may_overflow && ++strays <= max_findings_per_code
                           ? untruncated(ranges, fde->range.begin)
                           : std::nullopt;
    if (meant) {
      linter.report("fde-address-overflow", Severity::object,
                    fmt::format("{} is meant for {:#x}, which is too far for the encoding {}",
                                name_fde(*fde), *meant,
                                describe_encoding(fde->cie->address_encoding)),
                    {*meant});
    } else {
      linter.report("fde-outside-code", Severity::object,
                    wholly ? name_fde(*fde) + " covers no code section"
                           : fmt::format("{} covers {} outside the code sections", name_fde(*fde),
                                         counted(gap->size(), "byte")),
                    {fde->range.begin});
    }
  }
}

void report_partial_cover(Linter& linter, const FunctionSymbol& function, AddressRange gap) {
  const ObjectFile& object = linter.object();
  if (is_data_in_function(object, gap) || linter.options().is_from_record) {
    return;
  }
  // Libraries leave out, on purpose, code that must not be unwound, such as a new thread's start.
  const bool is_deliberate = object.is_from_toolchain();
  linter.report("fde-misses-symbol", is_deliberate ? Severity::warning : Severity::object,
                fmt::format("no FDE covers {} of {}, from offset {:#x}",
                            counted(gap.size(), "byte"), printable(function.name),
                            gap.begin - function.range.begin),
                {gap.begin});
}

/// FDEs that describe no function. In a linked program they are those of stripped or made-up code.
class StrayFdes {
public:
  explicit StrayFdes(const ObjectFile& object) {
    if (object.is_linked_program()) {
      return;
    }
    const CoveredRanges named(ranges_of(object.functions()));
    const CoveredRanges code(object.code_ranges());
    for (const Fde& fde : object.cfi().fdes()) {
      if (fde.range.size() == 0) {
        empty_by_address_.emplace(fde.range.begin, &fde);
      } else if (!named.touches(fde.range) && code.touches(fde.range)) {
        by_size_.emplace(fde.range.size(), &fde);
      }
    }
  }

  /// The one that has the function's size, or its address and no size.
  const Fde* meant_for(const FunctionSymbol& function) const {
    if (const auto empty = empty_by_address_.find(function.range.begin);
        empty != empty_by_address_.end()) {
      return empty->second;
    }
    const auto moved = by_size_.find(function.range.size());
    return moved != by_size_.end() ? moved->second : nullptr;
  }

  const Fde* any() const { return by_size_.empty() ? nullptr : by_size_.begin()->second; }

private:
  std::map<std::uint64_t, const Fde*> by_size_;
  std::map<Address, const Fde*> empty_by_address_;
};

void lint_symbol_cover(Linter& linter) {
  const ObjectFile& object = linter.object();
  const CoveredRanges described(object.fde_ranges());
  const StrayFdes strays(object);
  std::size_t bare = 0;
  for (const FunctionSymbol& function : object.functions()) {
    const std::optional<AddressRange> gap = described.first_gap(function.range);
    if (!gap || object.function_at(function.range.begin) != &function) {
      continue;
    }
    const ExidxEntry* entry = object.exidx().find(gap->begin);
    if (entry != nullptr && !entry->cannot_unwind()) {
      continue;
    }
    const Fde* own = function.sized ? strays.meant_for(function) : nullptr;
    if (*gap != function.range) {
      if (function.sized) {
        report_partial_cover(linter, function, *gap);
      }
    } else if (const Fde* stray = own != nullptr ? own : strays.any()) {
      linter.report("fde-misses-symbol", own != nullptr ? Severity::object : Severity::warning,
                    fmt::format("{} covers no function, and {} ({:#x}..{:#x}) has no FDE",
                                name_fde(*stray), printable(function.name), gap->begin, gap->end),
                    {gap->begin});
    } else {
      ++bare;
    }
  }
  if (bare != 0) {
    linter.leave_unchecked(fmt::format("{} with no unwind table", counted(bare, "function")));
  }
}

std::string search_table_problem(const ObjectFile& object, const ObjectSection& header) {
  const SearchTable table = read_search_table(object.abi(), object.byte_order(), header);
  const ObjectSection* eh_frame = object.find_section(".eh_frame");
  if (eh_frame == nullptr || eh_frame->range.begin != table.eh_frame) {
    return fmt::format("it says that .eh_frame is at {:#x}, which it is not", table.eh_frame);
  }
  if (!table.entries) {
    return {};
  }
  if (!std::ranges::is_sorted(*table.entries, {}, &SearchTable::Entry::code)) {
    return "it is not sorted by address";
  }
  for (const Fde& fde : object.cfi().fdes()) {
    if (!fde.cie->section->is_eh_frame || fde.discarded || fde.range.size() == 0) {
      continue;
    }
    const Address start = fde.range.begin + (fde.had_mode_bit ? object.abi().mode_mask : 0);
    const auto listed =
        std::ranges::equal_range(*table.entries, start, {}, &SearchTable::Entry::code);
    const Address place = table.eh_frame + fde.cie->section->offset_of(fde.bytes);
    // Where linkers fold identical code, one of several FDEs stands for it.
    if (listed.empty() ||
        (listed.size() == 1 && listed.front().fde != place && object.cfi().find(start) == &fde)) {
      return "it does not lead to " + name_fde(fde);
    }
  }
  return {};
}

void lint_search_table(Linter& linter) {
  const ObjectSection* header = linter.object().find_section(".eh_frame_hdr");
  if (header == nullptr || header->bytes.empty()) {
    return;
  }
  std::string problem;
  try {
    problem = search_table_problem(linter.object(), *header);
  } catch (const MalformedData& error) {
    problem = error.what();
  }
  if (!problem.empty()) {
    linter.report("wrong-eh-frame-hdr", Severity::object, ".eh_frame_hdr is wrong: " + problem);
  }
}

void lint_exidx(Linter& linter) {
  const ExidxTable& table = linter.object().exidx();
  for (const std::string& problem : table.problems()) {
    linter.report("malformed-exidx", Severity::object, problem);
  }
  for (const ExidxEntry& entry : table.entries()) {
    const std::variant<Row, UnwindStop> row = exidx_row(linter.object(), entry);
    const auto* stop = std::get_if<UnwindStop>(&row);
    if (stop != nullptr && stop->reason == UnwindStop::Reason::malformed) {
      linter.report("malformed-exidx", Severity::object, stop->detail, {entry.range.begin});
    }
  }
}

} // namespace

/// By mapping symbols, or by the zero word that starts PowerPC's traceback tables. That word is no
/// instruction, except as the filling of a delay slot.
bool is_data_in_function(const ObjectFile& object, AddressRange range) {
  const std::vector<AddressRange>& marked = object.data_in_code();
  const auto data = std::ranges::upper_bound(marked, range.begin, {}, &AddressRange::end);
  const ByteView word = clipped(object.bytes_at(range), 0, 4);
  return (data != marked.end() && data->contains(range.begin) && data->end >= range.end) ||
         (word.size() == 4 && load_unsigned(word, ByteOrder::little) == 0 &&
          !object.abi().has_delay_slots);
}

void lint_tables(Linter& linter) {
  const CfiTable& table = linter.object().cfi();
  for (const std::string& problem : table.problems()) {
    linter.report("malformed-cfi", Severity::object, problem);
  }
  if (table.problems().size() >= max_cfi_problems) {
    linter.leave_unchecked(
        fmt::format("the entries after the limit of {} malformed ones", max_cfi_problems));
  }
  if (table.unresolved_fdes() != 0) {
    linter.leave_unchecked(fmt::format("{} whose indirect address is not in the object",
                                       counted(table.unresolved_fdes(), "FDE")));
  }
  const std::vector<const Fde*> fdes = live_fdes(table);
  lint_overlaps(linter, fdes);
  lint_placement(linter, fdes);
  lint_symbol_cover(linter);
  lint_search_table(linter);
  lint_exidx(linter);
  if (const std::string problem = read_sframe_table(linter.object()).problem; !problem.empty()) {
    linter.report("malformed-sframe", Severity::object, problem);
  }
}

} // namespace jitrig
