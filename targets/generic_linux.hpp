#pragma once

#include "targets/signal_frame.hpp"
#include "targets/target.hpp"

namespace jitrig {

/// For a port that has the kernel's generic system calls and `struct sigaction`. `restorer` is the
/// instructions of its signal trampoline, which are little-endian whatever its data is.
inline LinuxFacts generic_linux_facts(const Abi& abi,
                                      std::initializer_list<std::uint32_t> restorer) {
  return {.exit_group = 94,
          .getpid = 172,
          .kill = 129,
          .rt_sigaction = 134,
          .rt_sigreturn = 139,
          .clone = 220,
          .flags_offset = abi.address_size,
          .flags_size = abi.address_size,
          .known_restorers = {instruction_bytes(ByteOrder::little, restorer)}};
}

} // namespace jitrig
