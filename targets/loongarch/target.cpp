#include "targets/generic_linux.hpp"
#include "targets/loongarch/family.hpp"

namespace jitrig::loongarch {

std::span<const Target> targets() {
  // clang 19 uses the vector extension by default, and QEMU 7.2 lacks it.
  static const std::array list{Target{
      .abi = abis()[0],
      .make_assembler = make_assembler,
      .make_decoder = make_decoder,
      .toolchain = {.clang_flags = {"--target=loongarch64-linux-gnu", "-fno-pic", "-mno-lsx"},
                    .debian_triple = "loongarch64-linux-gnu",
                    .debian_architecture = "loong64"},
      // li.w $a7, 139; syscall 0
      .kernel = generic_linux_facts(abis()[0], {0x03822c0b, 0x002b0000})}};
  return list;
}

} // namespace jitrig::loongarch
