#include "targets/generic_linux.hpp"
#include "targets/riscv/family.hpp"

namespace jitrig::riscv {
namespace {

Target make_riscv_target(const Abi& abi) {
  const bool rv64 = abi.address_size == 8;
  // Relaxation would address data through gp, which no start-up code sets in our guests.
  return {.abi = abi,
          .make_assembler = make_assembler,
          .make_decoder = make_decoder,
          .toolchain = {.clang_flags = {"--target=" + abi.name + "-linux-gnu", "-fno-pic",
                                        rv64 ? "-march=rv64gc" : "-march=rv32gc", "-mno-relax"},
                        .debian_triple = rv64 ? "riscv64-linux-gnu" : "",
                        .debian_architecture = rv64 ? "riscv64" : ""},
          .kernel = generic_linux_facts(abi, {0x08b00893, 0x00000073})}; // li a7, 139; ecall
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{make_riscv_target(abis()[0]), make_riscv_target(abis()[1])};
  return list;
}

} // namespace jitrig::riscv
