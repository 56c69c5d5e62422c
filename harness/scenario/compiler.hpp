#pragma once

#include "harness/scenario/scenario.hpp"

namespace jitrig::scenario {

/// Runs clang now, and lld when the guest has an address for the code. Throws `Unsupported` when
/// one is missing, and `std::invalid_argument` with its messages when it refuses the text.
guest::CompiledCode compile_function(const Scenario& scenario, const Plan& plan,
                                     const SourceFunction& source);

} // namespace jitrig::scenario
