#include "harness/engine/qemu/timer_brake.hpp"

#include "harness/engine/signals.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

namespace jitrig {
namespace {

constexpr std::array timer_signals{SIGALRM, SIGVTALRM, SIGPROF};
constexpr std::chrono::steady_clock::duration shortest_quiet = std::chrono::milliseconds(3);
constexpr std::chrono::steady_clock::duration longest_quiet = std::chrono::seconds(2);

} // namespace

bool TimerBrake::holds_back(int host_signal) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(timer_signals, host_signal) == 0 || Clock::now() >= quiet_until_) {
    held_.erase(host_signal);
    return false;
  }
  held_.insert(host_signal);
  return true;
}

void TimerBrake::note_delivery(int signal) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(timer_signals, signal, remote_signal_from_host) != 0) {
    delivered_at_ = Clock::now();
    quiet_until_ = delivered_at_ + shortest_quiet;
    is_in_handler_ = true;
  }
}

void TimerBrake::note_handler_return() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_in_handler_, false)) {
    const Clock::time_point now = Clock::now();
    quiet_until_ = now + std::clamp(4 * (now - delivered_at_), shortest_quiet, longest_quiet);
  }
}

int TimerBrake::milliseconds_left() {
  const std::lock_guard lock(mutex_);
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(quiet_until_ - Clock::now());
  return held_.empty() ? -1 : std::max(0, static_cast<int>(left.count()));
}

std::vector<int> TimerBrake::take_due() {
  const std::lock_guard lock(mutex_);
  if (held_.empty() || Clock::now() < quiet_until_) {
    return {};
  }
  const std::set<int> due = std::exchange(held_, {});
  return {due.begin(), due.end()};
}

} // namespace jitrig
