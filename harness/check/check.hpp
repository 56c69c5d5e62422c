#pragma once

// Runs a user's program, unmodified, and holds its generated or selected code to the oracle.

#include "harness/engine/launch.hpp"
#include "harness/oracle/watcher.hpp"

namespace jitrig {

/// The registers that functions with a convention of their own preserve.
struct PrivateConvention {
  std::string functions{}; ///< A glob.
  std::vector<std::string> registers{};
};

struct CheckOptions {
  std::vector<std::string> command{};
  /// Globs of functions to check in place of the registered code, and of the files they must be in.
  std::vector<std::string> functions{};
  std::vector<std::string> modules{};
  std::vector<PrivateConvention> conventions{};
  UnwinderOptions unwinder{};
  AdviceOptions advice{.check_unexecuted = true};
  std::uint64_t visit_limit = 0;
  /// Zero for no limit, in both.
  std::uint64_t instruction_limit = 0;
  double timeout_seconds = 0;
  /// Keeps the program in QEMU, even where Unicorn could execute it between system calls.
  bool qemu_only = false;
  std::filesystem::path sysroot{};
  std::filesystem::path qemu_directory{};
  /// Descriptors for the program's standard streams.
  int input = 0;
  int output = 1;
  int errors = 2;
};

/// Further work on the same run of the program. The references stay good until `finish` returns.
class CheckExtension {
public:
  virtual ~CheckExtension() = default;

  /// Before the first instruction.
  virtual void start(Engine& /*engine*/, Watcher& /*watcher*/, const LaunchOptions& /*launch*/) {}
  // These three are called from within `Engine::resume`.
  virtual void on_registration(const Registration& /*registration*/) {}
  virtual void on_first_visit(const Site& /*site*/, Machine& /*machine*/) {}
  virtual void on_sighting(const Sighting& /*sighting*/) {}
  /// `resume` has returned for a breakpoint or an interruption, and will be called again.
  virtual void on_stop(const Stop& /*stop*/) {}
  /// The result has its findings, but no verdict.
  virtual void finish(Result& /*result*/) {}
};

using CheckExtensions = std::vector<std::unique_ptr<CheckExtension>>;

/// The status is PASS whatever the findings, for `judge` to settle; or UNSUPPORTED, with the
/// reason, when nothing was checked; or TIMEOUT or ERROR. Throws `Error` for bad options or a bad
/// program.
Result check_program(const CheckOptions& options, const CheckExtensions& extensions = {});

/// Makes it FAIL for a finding of one of these severities that is not expected.
void judge(Result& result, const std::vector<Severity>& fail_on);

/// Reads "GLOB=REG,REG...". Throws `Error` for anything else.
PrivateConvention parse_convention(const std::string& text);

} // namespace jitrig
