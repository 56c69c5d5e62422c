#pragma once

#include "harness/relay/messages.hpp"

namespace jitrig {

/// Where a run's processor time went, to tell whether --emulate would save much of it.
class ProcessTimes {
public:
  void note(pid_t id, const Message& message);
  /// Empty unless most of it went to programs that had nothing to check.
  std::string advise() const;

private:
  struct Process {
    std::string program{};
    double counted_seconds = 0;
  };

  void charge(Process& process, double seconds_so_far);

  std::map<pid_t, Process> processes_;
  std::map<std::string, double> seconds_by_program_;
  std::set<std::string> checked_programs_;
};

} // namespace jitrig
