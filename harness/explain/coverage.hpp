#pragma once

#include "harness/explain/function_record.hpp"
#include "harness/report/result.hpp"
#include "harness/unwind/notation.hpp"
#include "targets/decoder.hpp"

namespace jitrig {

/// Where the function's instructions start, ascending: by decoding, put right by what executed.
std::vector<std::uint64_t> instruction_offsets(const Abi& abi, Decoder& decoder,
                                               const FunctionRecord& function);

FunctionReport report_coverage(const Abi& abi, Decoder& decoder, const FunctionRecord& function);

/// Why instructions that are in no function's report are unchecked.
constexpr std::string_view never_published = "it was never published";
constexpr std::string_view is_a_stub = "it is a stub of the linker's or the C runtime's";

/// Counts each of its instructions that ran as proved, wrong or unchecked, and lists them so in
/// `listed` unless that is null. `findings` are its own.
void add_shares(const Abi& abi, const FunctionRecord& function, std::span<const Finding> findings,
                Shares& shares, FunctionReport* listed);

/// Why functions could not be checked in full.
class UncheckedNotes {
public:
  void add(const Abi& abi, const FunctionRecord& function);
  /// A sentence for each reason, with the functions that it applies to.
  void report(Result& result) const;

private:
  std::map<std::string, std::vector<std::string>> names_by_reason_;
};

} // namespace jitrig
