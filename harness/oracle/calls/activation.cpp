#include "harness/oracle/calls/activation.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <utility>

namespace jitrig {

void Activation::unfold_shape() {
  if (!own) {
    own = std::make_unique<Knowledge>();
  }
  *own = std::exchange(shape, nullptr)->knowledge;
  own->provenance.move_homes(caller_sp - shape_caller_sp);
}

void Activation::drop_changes(std::size_t first) {
  changes.resize(std::min(first, changes.size()));
  // A deep recursion may have left thousands.
  for (auto call = possible_calls.rbegin();
       call != possible_calls.rend() && call->first_change > first; ++call) {
    call->first_change = first;
  }
}

void CallStack::move_above(std::size_t index, CallStack& other) {
  other.trim();
  trim();
  std::move(frames_.begin() + static_cast<std::ptrdiff_t>(index) + 1, frames_.end(),
            std::back_inserter(other.frames_));
  frames_.resize(index + 1);
  for (CallStack* stack : {this, &other}) {
    stack->depth_ = stack->frames_.size();
    stack->top_ = stack->frames_.back().get();
  }
}

void CallStack::grow() {
  if (depth_ == max_call_depth) {
    throw Error(fmt::format("calls are nested deeper than the limit of {}", max_call_depth));
  }
  frames_.push_back(std::make_unique<Activation>());
  frames_.back()->entry = TargetRegisters(register_count_);
}

void CallStack::keep_sites(InUse& in_use) const {
  for (const auto& frame : std::span(frames_).first(depth_)) {
    keep_site(frame->call_site, in_use);
    keep_site(frame->entry_site, in_use);
    for (const Activation::PossibleCall& call : frame->possible_calls) {
      keep_site(call.from, in_use);
    }
    for (const Activation::Change& change : frame->changes) {
      keep_site(change.site, in_use);
    }
    for (const Claim& claim : frame->rare ? frame->rare->claims : std::span<const Claim>()) {
      keep_site(claim.site, in_use);
    }
  }
}

} // namespace jitrig
