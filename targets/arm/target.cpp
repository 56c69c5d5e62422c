#include "targets/arm/family.hpp"

namespace jitrig::arm {
namespace {

Target make_target(const Abi& abi, std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"--target=armv7a-linux-gnueabihf", "-mfpu=vfpv3-d16", "-fno-pic"});
  // mov r7, #173; svc #0. GDB does not know the trampoline that QEMU brings.
  const std::vector<Bytes> a32_restorer{{173, 0x70, 0xa0, 0xe3}, {0x00, 0x00, 0x00, 0xef}};
  const std::vector<Bytes> t32_restorer{{0x4f, 0xf0, 173, 0x07}, {0x00, 0xdf}};
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = {.clang_flags = std::move(flags),
                        .debian_triple = "arm-linux-gnueabihf",
                        .debian_architecture = "armhf"},
          .kernel = {.exit_group = 248,
                     .getpid = 20,
                     .kill = 37,
                     .rt_sigaction = 174,
                     .rt_sigreturn = 173,
                     .flags_offset = 4,
                     .flags_size = 4,
                     .restorer_offset = 8,
                     .restorer_code = abi.mode_bits == 0 ? a32_restorer : t32_restorer}};
}

} // namespace

std::span<const Target> targets() {
  // -mthumb alone does not reach the assembler.
  static const std::array list{make_target(abis()[0], {"-marm"}),
                               make_target(abis()[1], {"-mthumb", "-Wa,-mthumb"})};
  return list;
}

} // namespace jitrig::arm
