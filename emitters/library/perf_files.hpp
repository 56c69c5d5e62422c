#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

/// Adds the functions to this process's perf map and jitdump, as the options ask.
Error tell_perf(const Abi& abi, std::span<const Function> functions, const Options& options);

} // namespace jitrig::emit
