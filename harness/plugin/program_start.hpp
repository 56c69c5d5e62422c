#pragma once

#include "harness/relay/channel.hpp"
#include "harness/relay/launch.hpp"

namespace jitrig {

struct StartedProgram {
  std::string path{}; ///< The one that it was started by, which may be a link's.
  std::string stamp{};
};

/// Hands the program to QEMU, and takes over the other descriptors but for the channel's. Throws
/// `Error`.
StartedProgram start_program(const Launch& launch);

/// Keeps open what later programs of this process need to start, whatever it does to its view of
/// the system.
void hide_lifelines(const CheckSettings& settings, const Channel& channel);

} // namespace jitrig
