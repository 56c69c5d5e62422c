#pragma once

#include "harness/oracle/calls/activation.hpp"
#include "harness/oracle/scribe.hpp"

namespace jitrig {

/// Records one thread's registers at each instruction of a function's first few activations. It is
/// used under the lock.
class OpeningRecorder {
public:
  /// For each instance: an instruction costs one, and the start of an activation a fifth.
  static constexpr std::int32_t budget = 500;

  OpeningRecorder(const Abi& abi, Scribe& scribe);

  /// Before the site's instruction. Returns true when that has spent its instance's budget.
  bool step(const Site& site, const CallStack& stack, Machine& machine);
  /// Sends the openings of the frames from `depth` upwards.
  void close(std::size_t depth = 0);

private:
  struct Unsent {
    std::size_t depth = 0;
    RegisterSet registers{};
    record::Opening opening{};
  };

  const Abi& abi_;
  Scribe& scribe_;
  SlotMask integers_ = 0;
  std::vector<Unsent> unsent_; ///< The outermost first.
};

} // namespace jitrig
