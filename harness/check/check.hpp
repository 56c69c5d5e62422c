#pragma once

// Runs a user's program, unmodified, and holds its generated or selected code to the oracle.

#include "harness/explain/account/account.hpp"
#include "harness/relay/messages.hpp"

namespace jitrig {

/// Where jitrig's own QEMU and the plugin are.
struct OwnEngine {
  std::filesystem::path qemu_folder{};
  std::filesystem::path plugin{};
};

/// Nothing when it can run the target here; otherwise why not, and what to do.
std::optional<std::string> why_own_engine_is_missing(const Target& target, const OwnEngine& engine);

enum class CheckEngine : std::uint8_t {
  own_qemu,
  stock_qemu, ///< Stepped through its stub.
  native,     ///< This machine's CPU, stepped with ptrace.
};

struct CheckProgress {
  double seconds = 0;
  std::uint64_t instructions_checked = 0;
  std::size_t processes = 0; ///< That have started so far.
};

struct CheckOptions {
  std::vector<std::string> command{};
  std::vector<std::string> environment{}; ///< NAME=VALUE, for the program alone.
  CodeChoice choice{};
  UnwinderKind unwinder = UnwinderKind::cfi;
  std::optional<std::string> descriptors{}; ///< The text of a file of them.
  AdviceOptions advice{.check_unexecuted = true};
  Readers required = 0; ///< Those for whom it is a fault that chosen code has no table.
  std::uint64_t visit_limit = 0;
  /// Zero for no limit, in both.
  std::uint64_t instruction_limit = 0;
  double timeout_seconds = 0;
  /// How long the other processes may outlive the first.
  double linger_seconds = 5;
  /// How the program must end; nothing for any way.
  std::optional<ProgramEnd> expected_end = ProgramEnd{.exit_status = 0};
  /// Other runs may have what a glob matches, and the results are to be merged with theirs.
  bool is_one_of_many = false;
  bool diverts_output = false; ///< The program's standard output goes to our standard error.
  OwnEngine engine{};
  CheckEngine engine_kind = CheckEngine::own_qemu;
  std::filesystem::path qemu_directory{}; ///< Of a stock QEMU; empty for the PATH.
  /// If there are any globs, other programs for this machine's CPU run natively.
  std::vector<std::string> emulated{};
  std::filesystem::path sysroot{};
  /// Called many times a second. It may throw, which ends every process first.
  std::function<void(const CheckProgress&)> on_tick{};
};

/// Further work on the same run of the program.
class CheckExtension {
public:
  virtual ~CheckExtension() = default;

  /// Before the program starts.
  virtual void configure(CheckSettings& settings, const CheckOptions& options) = 0;
  /// Before the account takes it.
  virtual void on_record(const Record& /*record*/) {}
  /// Likewise of every message, records included.
  virtual void on_message(const Sender& /*sender*/, const Message& /*message*/) {}
  /// The thread waits. Returns the addresses at which it is to halt again.
  virtual std::vector<Address> on_halt(const message::Halted& /*halted*/, Memory& /*memory*/,
                                       Account& /*account*/) {
    return {};
  }
  /// For each target, once its account is closed. It may add readings.
  virtual void before_report(Account& /*account*/) {}
  /// For each target. The result has its findings, but no verdict.
  virtual void finish(const Account& /*account*/, Result& /*result*/) {}
};

using CheckExtensions = std::vector<std::unique_ptr<CheckExtension>>;

/// A glob of the user's.
struct Choice {
  std::string name{}; ///< Such as `function "main"`.
  std::string miss{}; ///< If it matched nothing, a sentence with the nearest names.
};

struct CheckOutcome {
  std::vector<Result> results{};
  std::vector<Choice> choices{};
  std::string advice{}; ///< On how to run it faster; empty for none.
};

/// One result for each target whose code was checked or found at fault, and at least one. The
/// status is PASS whatever the findings, for `judge` to settle; or UNSUPPORTED, with the reason,
/// when nothing was checked; or TIMEOUT or ERROR. Throws `Error` for bad options or a bad program.
/// It forks, so the caller may have no other threads.
CheckOutcome check_program(const CheckOptions& options, const CheckExtensions& extensions = {});

/// Whether it is of one of these severities and not expected, or says that the program failed.
bool fails_gate(const Finding& finding, const std::vector<Severity>& fail_on);
/// Makes it FAIL for any such finding.
void judge(Result& result, const std::vector<Severity>& fail_on);

} // namespace jitrig
