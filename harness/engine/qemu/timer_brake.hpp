#pragma once

#include <chrono>
#include <set>
#include <vector>

namespace jitrig {

/// Holds back timer signals that come faster than an observed handler can deal with them, which
/// would leave the program itself no time at all. Like the kernel, it merges those that wait.
class TimerBrake {
public:
  /// Returns whether it keeps the signal, which is in the remote protocol's numbering.
  bool holds_back(int signal);
  void note_delivery(int signal);
  void note_handler_return();

  bool is_holding() const { return !held_.empty(); }
  int milliseconds_left() const;
  /// The host's signals to raise again, once their time has come.
  std::vector<int> take_due();

private:
  using Clock = std::chrono::steady_clock;

  std::set<int> held_;
  Clock::time_point quiet_until_{};
  Clock::time_point delivered_at_{};
  bool is_in_handler_ = false;
};

} // namespace jitrig
