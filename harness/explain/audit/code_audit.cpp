#include "harness/explain/audit/audit.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/exidx_table.hpp"
#include "harness/report/packed_results.hpp"
#include "harness/unwind/assembly/profile_listing.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

std::vector<AddressRange> described_ranges(const ObjectFile& object) {
  std::vector<AddressRange> ranges = object.fde_ranges();
  for (const ExidxEntry& entry : object.exidx().entries()) {
    if (!entry.cannot_unwind() && entry.range.size() != 0) {
      ranges.push_back(entry.range);
    }
  }
  return ranges;
}

std::vector<AddressRange> accountable_ranges(const ObjectFile& object) {
  if (object.is_from_toolchain()) {
    return object.code_ranges();
  }
  std::vector<AddressRange> ranges = object.fde_ranges();
  std::ranges::copy(ranges_of(object.functions()), std::back_inserter(ranges));
  return ranges;
}

} // namespace

void Audit::leave(AddressRange range, std::string_view reason) {
  const std::uint8_t mode = object.mode_at(range.begin).value_or(object.abi().mode_mask);
  result.shares.add_unchecked(reason, scanner.count_instructions(range, mode));
}

void Audit::report(Finding finding, const FunctionSymbol& function) {
  const Address address =
      function.range.begin + (finding.offsets.empty() ? 0 : finding.offsets.front());
  finding.function = assembly::title_of(function);
  finding.is_static = true;
  if (object.is_linked_program()) { // Two versions of a function may have one name.
    finding.place = unit->name_by_offset(function.range.begin);
  }
  finding.producer = producers.of_faulty_code(address);
  std::tie(finding.source, finding.line) = object.source_at(address);
  put_listing_away(result.findings.emplace_back(std::move(finding)));
}

void Audit::require_tables(const FunctionSymbol& function, Readers tables,
                           std::uint64_t instructions) {
  for (const std::string& reader : reader_names(options.required & ~tables)) {
    report({.code = "no-table",
            .severity = Severity::call_site,
            .message = fmt::format("--require {} finds no table that this reader uses", reader),
            .readers = {reader},
            .instructions = instructions},
           function);
  }
}

FunctionReport& Audit::report_of(const FunctionSymbol& function) {
  std::vector<FunctionReport>& reports = result.functions;
  const auto found =
      std::ranges::lower_bound(reports, function.range.begin, {}, &FunctionReport::start);
  return found != reports.end() && found->start == function.range.begin
             ? *found
             : *reports.insert(found, {assembly::title_of(function), function.range.begin,
                                       function.range.size()});
}

bool has_unwind_table(const ObjectFile& object) {
  return !object.cfi().fdes().empty() || !described_ranges(object).empty();
}

void audit_code(const ObjectFile& object, Memory& memory, Producers& producers,
                const AuditOptions& options, Result& result) {
  if (options.is_narrowed) { // Nameless ones follow the symbols.
    std::ranges::stable_sort(result.functions, {}, &FunctionReport::start);
  }
  Audit audit{object, memory, producers, options, result};
  audit.code = CoveredRanges(accountable_ranges(object));
  audit.described = CoveredRanges(described_ranges(object));
  if (options.is_from_record && object.abi().mode_mask != 0) {
    for (const AddressRange range : audit.code.ranges()) {
      audit.leave(range, "its record does not say which instruction set it is in");
    }
    return;
  }
  audit_described_code(audit);
  audit_bare_code(audit);
  result.instructions_checked = result.shares.proved + result.shares.wrong;
}

} // namespace jitrig
