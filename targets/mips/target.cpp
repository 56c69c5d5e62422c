#include "targets/mips/family.hpp"
#include "targets/signal_frame.hpp"

namespace jitrig::mips {
namespace {

Target make_mips_target(const Abi& abi, const std::string& triple) {
  const bool n64 = abi.address_size == 8;
  // Each ABI numbers its system calls from its own base. `sa_flags` comes before the handler.
  LinuxFacts kernel{.exit_group = n64 ? 5205U : 4246U,
                    .getpid = n64 ? 5038U : 4020U,
                    .kill = n64 ? 5060U : 4037U,
                    .rt_sigaction = n64 ? 5013U : 4194U,
                    .rt_sigreturn = n64 ? 5211U : 4193U,
                    .clone = n64 ? 5055U : 4120U,
                    .clone3 = n64 ? 5435U : 4435U,
                    .handler_offset = abi.address_size,
                    .flags_offset = 0,
                    .flags_size = 4,
                    .sa_siginfo = 8,
                    .sigset_size = 16};
  // li v0, NUMBER; syscall. Only o32 has a plain sigreturn.
  for (const std::uint32_t number : n64 ? std::vector{5211U} : std::vector{4119U, 4193U}) {
    kernel.known_restorers.push_back(instruction_bytes(abi.byte_order, {0x24020000 | number, 0xc}));
  }
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = {.clang_flags = {"--target=" + triple, "-fno-pic", "-mno-abicalls", "-G0"},
                        .debian_triple = triple,
                        .debian_architecture = abi.name},
          .kernel = kernel};
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{make_mips_target(abis()[0], "mips-linux-gnu"),
                               make_mips_target(abis()[1], "mipsel-linux-gnu"),
                               make_mips_target(abis()[2], "mips64el-linux-gnuabi64")};
  return list;
}

} // namespace jitrig::mips
