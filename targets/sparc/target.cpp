#include "targets/signal_frame.hpp"
#include "targets/sparc/family.hpp"

namespace jitrig::sparc {

std::span<const Target> targets() {
  static const std::array list{
      Target{.abi = abis()[0],
             .make_assembler = make_assembler,
             .make_decoder = make_decoder,
             .toolchain = {.clang_flags = {"--target=sparc64-linux-gnu", "-fno-pic"},
                           .debian_triple = "sparc64-linux-gnu",
                           .debian_architecture = "sparc64"},
             .kernel = {.exit_group = 188,
                        .getpid = 20,
                        .kill = 37,
                        .rt_sigaction = 102,
                        .rt_sigreturn = 101,
                        .clone = 217,
                        .flags_offset = 8,
                        .flags_size = 8,
                        .sa_siginfo = 0x200,
                        .restorer_is_argument = true,
                        // mov 101, %g1; ta 0x6d
                        .restorer_code = {{0x82, 0x10, 0x20, 0x65}, {0x91, 0xd0, 0x20, 0x6d}},
                        .known_restorers = {
                            instruction_bytes(ByteOrder::big, {0x82102065, 0x91d0206d})}}}};
  return list;
}

} // namespace jitrig::sparc
