#pragma once

// Building programs, and running `jitrig check` on them as a user would.

#include "harness/check/check.hpp"
#include "harness/support/process.hpp"
#include "targets/target.hpp"
#include <set>

namespace jitrig::testing {

struct CheckedRun {
  int exit_status = 0;
  std::string output{}; ///< The program's.
  std::string errors{};
  Result result{}; ///< The first in the JSON report, if one was written.
  std::vector<Result> results{};

  std::vector<Finding> findings(std::string_view code) const;
  const FunctionReport* function(std::string_view name) const;
  /// The functions in which execution showed an error for that reader.
  std::set<std::string> broken_for(std::string_view reader) const;
};

/// What the program in the build folder uses.
OwnEngine built_engine();

/// `arguments` follow "jitrig check".
CheckedRun run_check(std::vector<std::string> arguments);

/// A file in harness/check/programs.
std::filesystem::path test_program(std::string_view name);

/// Throws `Error`, with the tool's output, when it fails.
void run_tool(std::vector<std::string> arguments);

/// Builds a static program from `text`, which may use the macros of freestanding.S.
void build_assembly(const Target& target, const std::string& text,
                    const std::filesystem::path& output,
                    const std::vector<std::string>& link_flags = {});
/// Builds freestanding.S for the target, with its CFA off by `error`, at `output`.
void build_freestanding(const Target& target, int error, const std::filesystem::path& output,
                        const std::vector<std::string>& link_flags = {});

} // namespace jitrig::testing
