#include "harness/check/process_times.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

namespace jitrig {

void ProcessTimes::note(pid_t id, const Message& message) {
  if (const auto* record = std::get_if<Record>(&message)) {
    const auto* instance = std::get_if<record::Instance>(record);
    if (instance != nullptr && (instance->is_chosen || !instance->is_in_file)) {
      checked_programs_.insert(processes_[id].program);
    }
  } else if (const auto* started = std::get_if<message::Started>(&message)) {
    processes_[id].program = std::filesystem::path(started->program).filename();
  } else if (const auto* forked = std::get_if<message::Forked>(&message)) {
    processes_[id] = {processes_[forked->parent].program};
  } else if (const auto* exec = std::get_if<message::Executing>(&message)) {
    charge(processes_[id], exec->processor_seconds);
  } else if (const auto* ended = std::get_if<message::Ended>(&message)) {
    charge(processes_[id], ended->processor_seconds);
  }
}

/// A process's clock runs on through `execve`.
void ProcessTimes::charge(Process& process, double seconds_so_far) {
  seconds_by_program_[process.program] += std::max(seconds_so_far - process.counted_seconds, 0.0);
  process.counted_seconds = seconds_so_far;
}

std::string ProcessTimes::advise() const {
  constexpr double seconds_worth_saving = 1;
  double all = 0;
  double idle = 0;
  for (const auto& [program, seconds] : seconds_by_program_) {
    all += seconds;
    idle += checked_programs_.contains(program) ? 0 : seconds;
  }
  if (checked_programs_.empty() || idle < seconds_worth_saving || 2 * idle < all) {
    return "";
  }
  std::vector<std::string> options;
  for (const std::string& program : checked_programs_) {
    options.push_back("--emulate " + shell_quote(printable(program)));
  }
  constexpr std::size_t max_spelt_out = 6;
  return fmt::format(
      "{:.0f}% of the time went to programs with nothing to check. They run natively "
      "with {}\n",
      100 * idle / all,
      options.size() <= max_spelt_out
          ? join(options, " ")
          : "--emulate and a glob for " +
                join_first({checked_programs_.begin(), checked_programs_.end()}));
}

} // namespace jitrig
