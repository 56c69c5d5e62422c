#include "harness/explain/lint/linter.hpp"
#include "harness/object/tables/cfi_table.hpp"
#include "harness/object/tables/lsda.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Empty for none.
std::string problem_of(const Lsda& lsda, AddressRange code) {
  Address reached = code.begin;
  for (const auto& [range, pad, catches] : lsda.call_sites) {
    const std::string entry = fmt::format("its entry for {:#x}..{:#x}", range.begin, range.end);
    // A compiler may list the other parts of a split function after this one.
    if (lsda.has_own_pad_base && range.end > code.end) {
      break;
    }
    if (range.end > code.end) {
      return entry + " lies outside the FDE's code";
    }
    if (range.begin < reached && range.size() != 0) {
      return entry +
             " starts before the end of an earlier one, where a personality routine stops looking";
    }
    if (pad != 0 && !lsda.has_own_pad_base && !code.contains(pad)) {
      return fmt::format("{} has its landing pad at {:#x}, outside the FDE's code", entry, pad);
    }
    reached = std::max(reached, range.end);
  }
  return "";
}

} // namespace

void lint_exception_tables(Linter& linter) {
  const ObjectFile& object = linter.object();

  for (const Fde& fde : object.cfi().fdes()) {
    if (fde.lsda == 0 || fde.discarded || object.cfi().find(fde.range.begin) != &fde) {
      continue;
    }
    std::string problem;
    try {
      const std::optional<Lsda> lsda = lsda_at(object, fde.range.begin);
      problem = lsda ? problem_of(*lsda, fde.range) : "";
    } catch (const MalformedData& error) {
      problem = error.what();
    }
    if (!problem.empty()) {
      linter.report("malformed-lsda", Severity::object,
                    fmt::format("in the LSDA at {:#x}, {}", fde.lsda, problem), {fde.range.begin});
    }
  }
}

} // namespace jitrig
