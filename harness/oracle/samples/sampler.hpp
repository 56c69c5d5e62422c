#pragma once

// Decides at which visits real readers are asked. An instruction's *state* is where the stack
// pointer and the frame pointer stand in its frame. A visit is sampled if its state is new there,
// or if no sample has yet crossed the call that made its frame.

#include "harness/oracle/calls/call_tracker.hpp"
#include "harness/oracle/site_cache.hpp"

namespace jitrig {

class Sampler {
public:
  Sampler(const Abi& abi, SiteCache& sites, Scribe& scribe)
      : abi_(abi), sites_(sites), scribe_(scribe), sp_(abi.slot_of(abi.stack_pointer)),
        fp_(abi.slot_of(abi.frame_pointer)) {}

  /// A quick look, which needs no lock, at a chosen instruction or where other code is entered.
  template <typename AnyMachine>
  bool may_be_due(const Site& site, const Activation& frame, AnyMachine& machine) const {
    if (!site.is_chosen) {
      return site.starts_function && awaits_crossing(frame) && frame.call_site->is_chosen;
    }
    return frame.kind == Truth::Kind::called &&
           (awaits_crossing(frame) || site.body().sampled->latest.load(std::memory_order_relaxed) !=
                                          state_of(frame, machine.value(sp_), machine.value(fp_)));
  }

  // These need the lock.

  /// Nothing if the visit is not due after all.
  std::optional<Sample> take(Site& site, const CallStack& stack, Machine& machine);
  /// The readers have unwound the frames up to `level` of the stack that was just sampled.
  static void note_reach(const CallStack& stack, std::size_t level);

private:
  /// A reader that goes wrong in the callee never comes to the call, so it gets a few tries.
  static constexpr std::uint8_t max_crossings = 4;

  static bool awaits_crossing(const Activation& frame) {
    return frame.call_site != nullptr &&
           frame.call_site->crossings.load(std::memory_order_relaxed) < max_crossings;
  }
  static SampledState state_of(const Activation& frame, Address sp, Address fp) {
    const bool is_in_frame = sp <= fp && fp < frame.caller_sp;
    return {static_cast<std::int32_t>(frame.caller_sp - sp),
            static_cast<std::int32_t>(is_in_frame ? frame.caller_sp - fp : 0)};
  }
  bool note_state(Site& site, const Activation& frame, Machine& machine) const;
  TrueFrame stopped_frame(const Site& site, Address sp, Memory& memory);
  TrueFrame caller_of(const CallStack& stack, std::size_t depth, Memory& memory);

  const Abi& abi_;
  SiteCache& sites_;
  Scribe& scribe_;
  Slot sp_;
  Slot fp_;
};

} // namespace jitrig
