#pragma once

#include <memory_resource>

namespace jitrig {

/// For what the probes read. In a large program a probe's time goes to waiting for memory, so these
/// things lie together, and each starts a cache line.
std::pmr::memory_resource& dense_memory();

constexpr std::size_t cache_line_size = 64;

} // namespace jitrig
