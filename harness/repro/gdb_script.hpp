#pragma once

// A script in GDB's own language, so that a build without Python can run it. It holds no name or
// other text from a scenario.

#include "harness/repro/recording.hpp"

namespace jitrig::repro {

struct GdbScript {
  std::string commands{};
  /// Lines that GDB's output must hold: the function and the source line at each stop.
  std::string expected_output{};
};

/// Each stop prints this and its number, from 1. Each difference prints a line that starts "WRONG".
constexpr std::string_view stop_heading = "== stop ";
constexpr std::string_view script_end = "== end";

/// Stack addresses differ from run to run, so the script itself reads the caller's registers when
/// each call is made. `stops` are in the order of time.
GdbScript write_gdb_script(const Guest& guest, const Recording& recording,
                           std::span<const Checkpoint> stops);

} // namespace jitrig::repro
