#pragma once

#include "harness/oracle/samples/sample.hpp"

namespace jitrig {

/// Holds a list of addresses, innermost first and without mode bits, to the true callers. Fills in
/// all of a reading but who made it.
Reading compare_with_callers(const Sample& sample, std::span<const Address> callers);

/// The same for a walk that starts in a signal's handler, which returns to `stub`. The handler's
/// own frames are passed over, and the interrupted instruction may be left out.
Reading compare_walk(const Sample& sample, std::span<const Address> walk, Address stub);

/// A reading that goes wrong at the frame `level`, or for `agrees` at none.
Reading reading_of(const Sample& sample, Reading::Outcome outcome, std::size_t level,
                   std::string detail = {});

} // namespace jitrig
