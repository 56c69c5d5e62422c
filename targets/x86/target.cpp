#include "targets/x86/family.hpp"

namespace jitrig::x86 {

std::span<const Target> targets() {
  static const std::array list{
      Target{.abi = abis()[0],
             .make_assembler = make_assembler,
             .make_decoder = make_decoder,
             .bind_engines = bind_engines,
             .toolchain = {.clang_flags = {"--target=x86_64-linux-gnu", "-fno-pic"},
                           .debian_triple = "x86_64-linux-gnu",
                           .debian_architecture = "amd64"},
             .kernel = {.exit_group = 231,
                        .getpid = 39,
                        .kill = 62,
                        .rt_sigaction = 13,
                        .rt_sigreturn = 15,
                        .flags_offset = 8,
                        .flags_size = 8,
                        .restorer_offset = 16}},
      Target{.abi = abis()[1],
             .make_assembler = make_assembler,
             .make_decoder = make_decoder,
             .bind_engines = bind_engines,
             .toolchain = {.clang_flags = {"--target=i686-linux-gnu", "-fno-pic"},
                           .debian_triple = "i686-linux-gnu",
                           .debian_architecture = "i386"},
             .kernel = {.exit_group = 252,
                        .getpid = 20,
                        .kill = 37,
                        .rt_sigaction = 174,
                        .rt_sigreturn = 173,
                        .flags_offset = 4,
                        .flags_size = 4,
                        // QEMU 7.2 misplaces its trampoline for handlers with SA_SIGINFO.
                        .sa_siginfo = 0}}};
  return list;
}

} // namespace jitrig::x86
