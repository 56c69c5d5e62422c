#include "harness/explain/lint/code_reader.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Gaps between sequences are a compiler's choice; a function's tail without a line is not.
void lint_sequence_ends(Linter& linter, const std::vector<LineRow>& rows) {
  for (std::size_t index = 1; index < rows.size(); ++index) {
    const Address end = rows[index].address;
    const FunctionSymbol* function =
        rows[index].ends_sequence ? linter.object().function_at(end) : nullptr;
    if (function != nullptr && function->sized && end != function->range.begin &&
        (index + 1 == rows.size() || rows[index + 1].address >= function->range.end)) {
      linter.report("line-sequence-ends-early", Severity::object,
                    fmt::format("the line sequence ends {} before {} does",
                                counted(function->range.end - end, "byte"),
                                printable(function->name)),
                    {end});
    }
  }
}

/// A function that starts with no row of its own shares the last line of the one before it.
void lint_rows_across_functions(Linter& linter, const LineTable& lines) {
  for (const FunctionSymbol& function : linter.object().functions()) {
    const LineRow* row = lines.find(function.range.begin);
    const FunctionSymbol* other =
        row != nullptr && row->line != 0 ? linter.object().function_at(row->address) : nullptr;
    const bool has_later_rows = row != nullptr && row != &lines.rows.back() &&
                                !row[1].ends_sequence && function.range.contains(row[1].address);
    if (other != nullptr && has_later_rows && other->sized &&
        other->range.end <= function.range.begin && row->address != other->range.begin) {
      linter.report("line-in-other-function", Severity::object,
                    fmt::format("the row for line {}, with which {} starts, begins in {}",
                                row->line, printable(function.name), printable(other->name)),
                    {function.range.begin});
    }
  }
}

/// A debugger that breaks at such a row spoils the instruction.
void lint_line_starts(Linter& linter, const std::vector<LineRow>& rows) {
  const ObjectFile& object = linter.object();
  if (linter.options().is_from_record && linter.abi().mode_mask != 0) {
    return;
  }
  // The rows of code that a linker has dropped count from zero, and may fall on other code.
  const auto is_dropped = [&](const LineRow& row) { return row.address <= object.load_bias() + 1; };
  const bool has_dropped = object.is_linked_program() && !rows.empty() && is_dropped(rows.front());
  std::uint64_t budget = max_decoded_code;
  for (const FunctionSymbol& function : object.functions()) {
    std::vector<Address> starts;
    for (auto row = std::ranges::upper_bound(rows, function.range.begin, {}, &LineRow::address);
         row != rows.end() && row->address < function.range.end; ++row) {
      if (!row->ends_sequence && row->line != 0 &&
          (starts.empty() || starts.back() != row->address)) {
        starts.push_back(row->address);
      }
    }
    constexpr Address largest_dropped_code = 1U << 20U;
    if (starts.empty() ||
        (has_dropped && starts.front() - object.load_bias() < largest_dropped_code)) {
      continue;
    }
    CodeReader code(linter, function.range, budget);
    std::vector<Address> inside = code.misaligned_or_inside(starts);
    // Assembly may give a prefix a line of its own.
    std::erase_if(inside, [&](Address start) {
      return object.is_from_toolchain() && code.follows_prefix(start);
    });
    if (!inside.empty()) {
      // A record's lines go only to perf, which sets no breakpoints.
      linter.report("line-inside-instruction",
                    linter.options().is_from_record ? Severity::warning : Severity::object,
                    "a line's row starts inside an instruction", inside);
    }
  }
}

void lint_entries(Linter& linter) {
  struct Wording {
    std::string_view code;
    Severity severity;
  };
  // In the order of `EntryFault::Kind`. GDB and LLDB read some wrong forms all the same.
  constexpr std::array<Wording, 4> wordings{{{"misplaced-debug-entry", Severity::object},
                                             {"wrong-form", Severity::object},
                                             {"wrong-form", Severity::warning},
                                             {"unusable-location", Severity::object}}};
  for (const EntryFault& fault : linter.object().entry_faults()) {
    const Wording& wording = wordings.at(static_cast<std::size_t>(fault.kind));
    linter.report(wording.code, wording.severity, fault.message, {fault.function});
  }
}

} // namespace

void lint_debug_info(Linter& linter) {
  const ObjectFile& object = linter.object();
  const auto problem = object.debug_info_problem();
  if (problem) {
    linter.report(problem->is_unterminated_abbreviations ? "unterminated-abbreviations"
                                                         : "malformed-debug-info",
                  Severity::object, problem->message);
  }
  const LineTable& lines = object.lines();
  for (const std::string& error : lines.errors) {
    linter.report("malformed-line-table", Severity::object, "cannot read the lines: " + error);
  }
  report_relocations(linter, lines.relocation_problems);
  lint_sequence_ends(linter, lines.rows);
  if (problem) {
    return;
  }
  lint_line_starts(linter, lines.rows);
  for (const LineTable::Orphan& orphan : lines.orphans) {
    // A compiler can be asked for lines alone, for tools that read .debug_line by itself.
    linter.report("orphan-line-table",
                  object.is_from_toolchain() ? Severity::warning : Severity::object,
                  fmt::format("no unit refers to the table at .debug_line+{:#x}, so debuggers show "
                              "none of its lines",
                              orphan.offset),
                  {orphan.first_row});
  }
  if (!object.is_linked_program()) {
    lint_rows_across_functions(linter, lines);
  }
  lint_entries(linter);
}

} // namespace jitrig
