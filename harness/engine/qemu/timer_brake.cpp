#include "harness/engine/qemu/timer_brake.hpp"

#include "harness/engine/signals.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace jitrig {
namespace {

constexpr std::chrono::steady_clock::duration shortest_quiet = std::chrono::milliseconds(3);
constexpr std::chrono::steady_clock::duration longest_quiet = std::chrono::seconds(1);

/// Zero for a signal that no interval timer sends.
int host_timer_signal(int signal) {
  for (const int host : {SIGALRM, SIGVTALRM, SIGPROF}) {
    if (remote_signal_from_host(host) == signal) {
      return host;
    }
  }
  return 0;
}

} // namespace

bool TimerBrake::holds_back(int signal) {
  const int host = host_timer_signal(signal);
  if (host == 0 || Clock::now() >= quiet_until_) {
    held_.erase(host);
    return false;
  }
  held_.insert(host);
  return true;
}

void TimerBrake::note_delivery(int signal) {
  if (host_timer_signal(signal) != 0) {
    delivered_at_ = Clock::now();
    quiet_until_ = delivered_at_ + shortest_quiet;
    is_in_handler_ = true;
  }
}

void TimerBrake::note_handler_return() {
  if (std::exchange(is_in_handler_, false)) {
    const Clock::time_point now = Clock::now();
    quiet_until_ = now + std::clamp(2 * (now - delivered_at_), shortest_quiet, longest_quiet);
  }
}

int TimerBrake::milliseconds_left() const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(quiet_until_ - Clock::now());
  return std::max(0, static_cast<int>(left.count()));
}

std::vector<int> TimerBrake::take_due() {
  if (held_.empty() || Clock::now() < quiet_until_) {
    return {};
  }
  const std::set<int> due = std::exchange(held_, {});
  return {due.begin(), due.end()};
}

} // namespace jitrig
