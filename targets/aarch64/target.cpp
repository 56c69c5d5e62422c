#include "targets/aarch64/family.hpp"
#include "targets/generic_linux.hpp"
#include "targets/signal_frame.hpp"

namespace jitrig::aarch64 {
namespace {

LinuxFacts linux_facts(const Abi& abi) {
  LinuxFacts facts = generic_linux_facts(abi, {0xd2801168, 0xd4000001}); // mov x8, #139; svc #0
  // GDB 13 looks for the kernel's trampoline in the byte order of data, so this one needs rows.
  if (abi.byte_order == ByteOrder::big) {
    std::vector<std::optional<DwarfRegister>> saved;
    for (DwarfRegister reg = 0; reg <= pc; ++reg) {
      saved.emplace_back(reg);
    }
    facts.restorer_offset = 16;
    facts.restorer_rows = signal_frame_rows(abi, 312, saved);
    facts.restorer_return_column = pc;
  }
  return facts;
}

Target make_target(const Abi& abi, Toolchain toolchain) {
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = std::move(toolchain),
          .kernel = linux_facts(abi)};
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
