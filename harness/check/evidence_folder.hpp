#pragma once

// A folder to which many runs of `check` each add a file, as when a test runner starts them.

#include "harness/check/check.hpp"
#include "harness/check/known_fault.hpp"

namespace jitrig {

/// Makes it if need be. Throws `Error` if no file could be added to it.
void prepare_evidence_folder(const std::filesystem::path& folder);
/// Other runs may be doing the same.
void add_evidence(const std::filesystem::path& folder, const CheckOutcome& outcome, Reach reach);

struct MergedEvidence {
  /// As `check_program` would give them, had one run done the work of all.
  std::vector<Result> results{};
  Reach reach{};
  bool is_whole = true; ///< Every program ran to its end.
};

/// Throws `Error` for a folder with no runs, or a file that is damaged.
MergedEvidence merge_evidence(const std::filesystem::path& folder);

} // namespace jitrig
