#pragma once

#include "harness/check/check.hpp"
#include "harness/check/process_times.hpp"
#include "harness/check/program_end.hpp"
#include "harness/relay/channel.hpp"
#include "harness/relay/codec.hpp"

namespace jitrig {

/// What the processes of one target have sent.
struct TargetEvidence {
  TargetEvidence(const Target& target, const AccountOptions& options) : account(target, options) {}

  Account account;
  std::set<std::string> cpus{};
  std::set<std::string> unchecked{};
};

/// jitrig's end of the channel. It keeps an account for each target, and knows which process is
/// which.
class Inbox {
public:
  Inbox(Channel& channel, AccountOptions options, const CheckExtensions& extensions)
      : channel_(channel), options_(std::move(options)), extensions_(extensions) {}

  /// Deals with what has been sent so far.
  void receive();

  /// In the order of first starting.
  std::deque<TargetEvidence>& targets() { return targets_; }
  TargetEvidence& evidence_of(const Target& target);
  CheckProgress progress() const;
  /// What stopped the run.
  const std::optional<message::Failed>& failure() const { return failure_; }
  const std::optional<ProgramEnd>& program_end() const { return program_end_; }

  /// Whose end that was.
  std::optional<pid_t> program_process() const { return program_process_; }
  /// What programs have asked for and not got.
  const std::set<std::string>& lacks() const { return lacks_; }
  /// Every name of every executable that a native process has started.
  const std::vector<std::string>& native_names() const { return native_names_; }
  const ProcessTimes& times() const { return times_; }

  bool has_started(pid_t process) const { return processes_.contains(process); }
  /// Whether the process was last under the oracle, and never said that it was ending.
  bool has_vanished(pid_t process) const;
  std::string name_of(pid_t process) const;
  /// The latest of those that may explain a failure.
  std::vector<ProcessFarewell> farewells() const;
  /// One sentence for each program that was not followed.
  std::set<std::string> unfollowed() const;
  /// One sentence for each kind of death among the processes, but for those in `known`.
  std::vector<std::string> deaths(std::span<const pid_t> known) const;
  /// A QEMU_CPU that no process's QEMU knew; empty for none.
  std::string unknown_cpu() const;
  bool has_used_sysroot() const { return has_used_sysroot_; }

private:
  struct Process {
    std::string name{};
    std::optional<message::Executing> exec{};
    bool has_ended = false;
    int signal = 0;
    std::string cpu{};

    bool has_died() const { return !name.empty() && (signal != 0 || (!has_ended && !exec)); }
  };

  void take(const Sender& sender, TargetEvidence& evidence, Message message);
  void serve(const message::Halted& halted, Account& account);
  Process& renew(pid_t id);

  Channel& channel_;
  AccountOptions options_;
  const CheckExtensions& extensions_;
  MessageReader reader_;
  std::deque<TargetEvidence> targets_;
  std::map<pid_t, Process> processes_;
  std::size_t process_count_ = 0;
  std::vector<Process> earlier_deaths_; ///< Whose numbers have been used again.
  std::set<std::string> unfollowed_;
  std::map<pid_t, ProcessFarewell> farewells_;
  std::map<std::string, bool> requested_cpus_;
  bool is_cpu_requested_ = false;
  bool has_used_sysroot_ = false;
  std::optional<message::Failed> failure_;
  std::optional<ProgramEnd> program_end_;
  std::optional<pid_t> program_process_;
  std::set<std::string> lacks_;
  std::vector<std::string> native_names_;
  ProcessTimes times_;
};

} // namespace jitrig
