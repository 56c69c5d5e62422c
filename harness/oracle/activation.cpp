#include "harness/oracle/activation.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

namespace jitrig {

Activation& CallStack::push(Activation::Kind kind) {
  if (depth_ == frames_.size()) {
    if (depth_ == max_call_depth) {
      throw Error(fmt::format("calls are nested deeper than the limit of {}", max_call_depth));
    }
    frames_.push_back(std::make_unique<Activation>());
  }
  top_ = frames_[depth_++].get();
  Activation& frame = *top_;
  frame.kind = kind;
  frame.is_signed = frame.ran_tested_code = false;
  // The frames under an unknown one may be long gone.
  frame.caller_checked = kind == Activation::Kind::unknown;
  frame.after_gap = frame.has_own_link = false;
  frame.signed_known = true;
  frame.return_address = frame.caller_sp = frame.sp_before_switch = frame.highest_level = 0;
  frame.call_site = frame.possible_call.from = nullptr;
  frame.waived = frame.entry.known = 0;
  frame.checks = 0;
  frame.changes.clear();
  frame.provenance.start(0, no_slot);
  return frame;
}

} // namespace jitrig
