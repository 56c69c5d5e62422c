#pragma once

// The remote protocol numbers signals in its own way, the same for every target.

#include <string>

namespace jitrig {

namespace remote_signal {
constexpr int interrupt = 2;
constexpr int illegal_instruction = 4;
constexpr int trap = 5;
constexpr int arithmetic = 8;
constexpr int bus = 10;
constexpr int segmentation = 11;
constexpr int real_time_33 = 45;
} // namespace remote_signal

/// "SIGSEGV" for 11, and "signal 99" for a number without a name.
std::string remote_signal_name(int signal);
int remote_signal_from_host(int host_signal);

} // namespace jitrig
