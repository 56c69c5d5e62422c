#pragma once

// Nobody removes a perf map, so a process may find one from an earlier process with its pid. But
// the same file is shared by all the JITs in one process, whose lines must not be lost.

#include <array>
#include <sys/stat.h>

namespace jitrig::emit {

/// /tmp/perf-PID.map, ended by a zero.
std::array<char, 32> perf_map_path();

/// Call it once, as the library is loaded.
void watch_for_stale_perf_maps();

/// Whether nothing in this process has written to the map, or is about to. `descriptor` is ours.
bool is_stale_perf_map(int descriptor, const struct stat& status);

} // namespace jitrig::emit
