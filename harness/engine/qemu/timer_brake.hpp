#pragma once

#include <chrono>
#include <mutex>
#include <set>
#include <vector>

namespace jitrig {

/// Holds back timer signals that come faster than an observed handler can deal with them, which
/// would leave the program itself no time at all. Like the kernel, it merges those that wait.
/// Safe from any thread.
class TimerBrake {
public:
  /// Returns whether it keeps the signal.
  bool holds_back(int host_signal);
  /// `signal` is in the remote protocol's numbering.
  void note_delivery(int signal);
  /// Just before a `sigreturn`.
  void note_handler_return();

  /// Until the signals that it holds are due; negative when it holds none.
  int milliseconds_left();
  /// The host's signals to raise again, once their time has come.
  std::vector<int> take_due();

private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::set<int> held_;
  Clock::time_point quiet_until_{};
  Clock::time_point delivered_at_{};
  bool is_in_handler_ = false;
};

} // namespace jitrig
