#pragma once

// A run whose program did not end as it should has left the rest of that program unchecked.

#include "harness/relay/messages.hpp"
#include "harness/report/result.hpp"

namespace jitrig {

/// Reads N, SIGNAL or "any", which gives nothing. Throws `Error` for anything else.
std::optional<ProgramEnd> parse_program_status(std::string_view text);

/// The number of a signal as `ProgramEnd` names it. Zero for none.
int host_signal_named(std::string_view name);

/// What one process said as it ended.
struct ProcessFarewell {
  std::string program{};
  const Target* target = nullptr;
  std::string cpu{};
  bool is_cpu_requested = false; ///< By QEMU_CPU.
  message::Ended ended{};
};

/// Gives `run` the finding `program-failed`, or an ERROR where the emulator is to blame, unless its
/// program ended as expected. `lacks` are what processes asked for and did not get.
void judge_program_end(const ProgramEnd& expected, std::span<const ProcessFarewell> farewells,
                       const std::set<std::string>& lacks, Result& run);

} // namespace jitrig
