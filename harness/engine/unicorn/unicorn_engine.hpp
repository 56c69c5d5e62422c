#pragma once

#include "harness/engine/launch.hpp"

namespace jitrig {

/// The target must have a Unicorn binding.
std::unique_ptr<Engine> make_unicorn_engine(const Target& target, const LaunchOptions& options);

} // namespace jitrig
