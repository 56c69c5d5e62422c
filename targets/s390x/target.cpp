#include "targets/s390x/family.hpp"

namespace jitrig::s390x {

std::span<const Target> targets() {
  static const std::array list{
      Target{.abi = abis()[0],
             .make_assembler = make_assembler,
             .make_decoder = make_decoder,
             .toolchain = {.clang_flags = {"--target=s390x-linux-gnu", "-fno-pic"},
                           .debian_triple = "s390x-linux-gnu",
                           .debian_architecture = "s390x"},
             .kernel = {.exit_group = 248,
                        .getpid = 20,
                        .kill = 37,
                        .rt_sigaction = 174,
                        .rt_sigreturn = 173,
                        .clone = 120,
                        .flags_offset = 8,
                        .flags_size = 8,
                        // GDB knows a frame with siginfo only when the trampoline is on the stack.
                        .sa_siginfo = 0,
                        .known_restorers = {{0x0a, 119}, {0x0a, 173}}}}}; // svc NUMBER
  return list;
}

} // namespace jitrig::s390x
