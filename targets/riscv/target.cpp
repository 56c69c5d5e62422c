#include "targets/riscv/family.hpp"
#include "targets/signal_frame.hpp"

namespace jitrig::riscv {
namespace {

Target make_riscv_target(const Abi& abi) {
  const bool rv64 = abi.address_size == 8;
  // Relaxation would address data through gp, which no start-up code sets in our guests.
  return {
      .abi = abi,
      .make_assembler = make_assembler,
      .make_decoder = make_decoder,
      .toolchain = {.clang_flags = {"--target=" + abi.name + "-linux-gnu", "-fno-pic",
                                    rv64 ? "-march=rv64gc" : "-march=rv32gc", "-mno-relax"},
                    .debian_triple = rv64 ? "riscv64-linux-gnu" : "",
                    .debian_architecture = rv64 ? "riscv64" : ""},
      .kernel = {.exit_group = 94,
                 .getpid = 172,
                 .kill = 129,
                 .rt_sigaction = 134,
                 .rt_sigreturn = 139,
                 .flags_offset = abi.address_size,
                 .flags_size = abi.address_size,
                 // li a7, 139; ecall
                 .known_restorers = {instruction_bytes(abi.byte_order, {0x08b00893, 0x00000073})}}};
}

} // namespace

std::span<const Target> targets() {
  static const std::array list{make_riscv_target(abis()[0]), make_riscv_target(abis()[1])};
  return list;
}

} // namespace jitrig::riscv
