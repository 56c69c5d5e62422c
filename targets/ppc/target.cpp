#include "targets/ppc/family.hpp"

namespace jitrig::ppc {

namespace {

Target make_target(const Abi& abi, const std::string& triple, const char* debian_architecture) {
  Toolchain toolchain{.clang_flags = {"--target=" + triple, "-fno-pic"},
                      .debian_triple = triple,
                      .debian_architecture = debian_architecture};
  if (abi.has_function_descriptors) {
    // lld has no ELFv1. ELFv2 code saves the link register in the same place, so it can run beside.
    toolchain.clang_flags.emplace_back("-mabi=elfv2");
  }
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .bind_engines = bind_engines,
          .toolchain = std::move(toolchain),
          .kernel = {.exit_group = 234,
                     .getpid = 20,
                     .kill = 37,
                     .rt_sigaction = 173,
                     .rt_sigreturn = 172,
                     .flags_offset = abi.address_size,
                     .flags_size = abi.address_size}};
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{make_target(abis()[0], "powerpc-linux-gnu", "powerpc"),
                               make_target(abis()[1], "powerpc64-linux-gnu", "ppc64"),
                               make_target(abis()[2], "powerpc64le-linux-gnu", "ppc64el")};
  return list;
}

} // namespace jitrig::ppc
