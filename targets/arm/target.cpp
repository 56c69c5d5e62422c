#include "targets/arm/family.hpp"
#include "targets/signal_frame.hpp"

namespace jitrig::arm {
namespace {

/// GDB's, as libgcc knows none here. Each puts the number of sigreturn or rt_sigreturn in r7.
std::vector<Bytes> known_restorers(ByteOrder order) {
  std::vector<Bytes> known;
  for (const std::uint32_t number : {119U, 173U}) {
    known.insert(known.end(), {instruction_bytes(order, {0xe3a07000 | number, 0xef000000}),
                               instruction_bytes(order, {0xe3a07000 | number, 0xef900000 | number}),
                               instruction_bytes(order, {0x2700 | number, 0xdf00}, 2),
                               instruction_bytes(order, {0xf04f, 0x0700 | number, 0xdf00}, 2)});
  }
  return known;
}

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
                     .clone = 120,
                     .flags_offset = 4,
                     .flags_size = 4,
                     .restorer_offset = 8,
                     .restorer_code = abi.mode_bits == 0 ? a32_restorer : t32_restorer,
                     .known_restorers = known_restorers(abi.byte_order)}};
}

} // namespace

std::span<const Target> targets() {
  // -mthumb alone does not reach the assembler.
  static const std::array list{make_target(abis()[0], {"-marm"}),
                               make_target(abis()[1], {"-mthumb", "-Wa,-mthumb"})};
  return list;
}

} // namespace jitrig::arm
