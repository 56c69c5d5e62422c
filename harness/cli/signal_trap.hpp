#pragma once

namespace jitrig {

/// While it lasts, a signal that asks jitrig to stop is only noted, so that it can clean up first.
class SignalTrap {
public:
  SignalTrap();
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap();

  /// Throws `Interrupted`.
  void throw_if_sprung() const;
};

} // namespace jitrig
