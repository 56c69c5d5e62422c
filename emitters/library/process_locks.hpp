#pragma once

// The library's locks. A fork waits for them, so that the child, which has none of the other
// threads, finds them free and what they guard whole. Copies of this library in one process may
// share a descriptor, a perf map and an unwinder, so they share these too.

#include <mutex>

namespace jitrig::emit {

/// Held around another JIT's lock, and for the choice of the interface. Taken first.
[[gnu::visibility("default")]] inline constinit std::mutex list_mutex{};

/// Held for each change to the list, to perf's files and to an unwinder's tables. Its holder waits
/// for no lock of the program's.
[[gnu::visibility("default")]] inline constinit std::mutex change_mutex{};

/// On 32-bit ARM, held while the unwinder is given a table, and for a change to those. Taken last.
[[gnu::visibility("default")]] inline constinit std::mutex lookup_mutex{};

/// Call it once, as the library is loaded.
void hold_locks_across_forks();

} // namespace jitrig::emit
