#include "targets/arm/family.hpp"

namespace jitrig::arm {
namespace {

Target make_target(const Abi& abi, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"--target=armv7a-linux-gnueabihf", "-mfpu=vfpv3-d16", "-fno-pic"});
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .bind_engines = bind_engines,
          .toolchain = {.clang_flags = std::move(flags),
                        .debian_triple = "arm-linux-gnueabihf",
                        .debian_architecture = "armhf"},
          .kernel = {.exit_group = 248,
                     .getpid = 20,
                     .kill = 37,
                     .rt_sigaction = 174,
                     .rt_sigreturn = 173,
                     .flags_offset = 4,
                     .flags_size = 4}};
}

} // namespace

std::span<const Target> targets() {
  // -mthumb alone does not reach the assembler.
  static const std::array list{make_target(abis()[0], {"-marm"}),
                               make_target(abis()[1], {"-mthumb", "-Wa,-mthumb"})};
  return list;
}

} // namespace jitrig::arm
