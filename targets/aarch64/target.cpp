#include "targets/aarch64/family.hpp"

namespace jitrig::aarch64 {
namespace {

Target make_target(const Abi& abi, Toolchain toolchain) {
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .bind_engines = bind_engines,
          .toolchain = std::move(toolchain),
          .kernel = {.exit_group = 94,
                     .getpid = 172,
                     .kill = 129,
                     .rt_sigaction = 134,
                     .rt_sigreturn = 139,
                     .flags_offset = 8,
                     .flags_size = 8}};
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{
      make_target(abis()[0], {.clang_flags = {"--target=aarch64-linux-gnu", "-fno-pic"},
                              .debian_triple = "aarch64-linux-gnu",
                              .debian_architecture = "arm64"}),
      make_target(abis()[1], {.clang_flags = {"--target=aarch64_be-linux-gnu", "-fno-pic"}})};
  return list;
}

} // namespace jitrig::aarch64
