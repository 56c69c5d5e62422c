#pragma once

#include "emitters/guest/program.hpp"

namespace jitrig::testing {

/// A few stubs with random frames and bodies, which call each other. The same on every host.
guest::Program random_program(std::uint32_t seed, bool with_traces = true);

/// The same stubs, less their frame pointers, with F1 run as a fiber that F0 resumes.
guest::Program random_fiber_program(std::uint32_t seed);

/// `usual`, or the number in JITRIG_SEEDS if that is more.
std::uint32_t seed_count(std::uint32_t usual);
/// Whether a long test takes this case: one in `share`, drawn by its name, or all under
/// JITRIG_SEEDS.
bool is_drawn(std::string_view name, std::uint32_t share);

} // namespace jitrig::testing
