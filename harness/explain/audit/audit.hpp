// What the two halves of an audit share.
#pragma once

#include "harness/explain/audit/code_audit.hpp"
#include "harness/explain/audit/code_scanner.hpp"
#include "harness/object/covered_ranges.hpp"

namespace jitrig {

struct Audit {
  const ObjectFile& object;
  Memory& memory;
  Producers& producers;
  const AuditOptions& options;
  Result& result;
  assembly::Profiler profiler{object};
  CodeScanner scanner{profiler, memory};
  std::shared_ptr<CodeUnit> unit =
      std::make_shared<CodeUnit>(object, options.file_name, Origin::file);
  /// All that is to be accounted for. A JIT's `.text` may span an arena, so only its functions are.
  CoveredRanges code{};
  CoveredRanges described{}; ///< What some table covers.
  /// Where described code calls or jumps to code that is not, which proves that to be code.
  std::vector<Address> entered{};

  /// Counts its instructions as unchecked.
  void leave(AddressRange range, std::string_view reason);
  /// Names the function and its producer, and finds the source line.
  void report(Finding finding, const FunctionSymbol& function);
  /// Reports each required reader that is not among `tables`.
  void require_tables(const FunctionSymbol& function, Readers tables, std::uint64_t instructions);
  /// Adds one for a function that has no symbol.
  FunctionReport& report_of(const FunctionSymbol& function);
};

/// Holds each function that has a table to its instructions.
void audit_described_code(Audit& audit);
/// After that: finds the code that has no table.
void audit_bare_code(Audit& audit);

} // namespace jitrig
