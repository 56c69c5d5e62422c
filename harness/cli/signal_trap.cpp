#include "harness/cli/signal_trap.hpp"

#include "harness/cli/command.hpp"

#include <csignal>

namespace jitrig {
namespace {

volatile std::sig_atomic_t trapped_signal = 0;

/// One that we were started ignoring, as under `nohup`, stays ignored.
void handle_stopping_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, handler) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
}

} // namespace

SignalTrap::SignalTrap() {
  handle_stopping_signals([](int signal) { trapped_signal = signal; });
}

SignalTrap::~SignalTrap() { handle_stopping_signals(SIG_DFL); }

void SignalTrap::throw_if_sprung() const {
  if (trapped_signal != 0) {
    throw Interrupted{trapped_signal};
  }
}

} // namespace jitrig
