#include "harness/engine/signals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace jitrig {
namespace {

constexpr std::array<std::string_view, 33> classic_signals{
    "",     "HUP",  "INT",  "QUIT", "ILL",    "TRAP", "ABRT",  "EMT",  "FPE",  "KILL", "BUS",
    "SEGV", "SYS",  "PIPE", "ALRM", "TERM",   "URG",  "STOP",  "TSTP", "CONT", "CHLD", "TTIN",
    "TTOU", "POLL", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "LOST", "USR1", "USR2", "PWR"};
constexpr int real_time_63 = 75;
constexpr int unknown_signal = 143;

} // namespace

std::string remote_signal_name(int signal) {
  if (signal > 0 && signal < std::ssize(classic_signals)) {
    return fmt::format("SIG{}", classic_signals[signal]);
  }
  if (signal >= remote_signal::real_time_33 && signal <= real_time_63) {
    return fmt::format("SIG{}", signal - remote_signal::real_time_33 + 33);
  }
  return fmt::format("signal {}", signal);
}

int remote_signal_from_host(int host_signal) {
  if (const char* name = sigabbrev_np(host_signal)) {
    const auto* found = std::ranges::find(classic_signals, name);
    return found != classic_signals.end() ? static_cast<int>(found - classic_signals.begin())
                                          : unknown_signal;
  }
  return host_signal >= 33 && host_signal <= 63 ? host_signal - 33 + remote_signal::real_time_33
                                                : unknown_signal;
}

} // namespace jitrig
