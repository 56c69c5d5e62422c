#include "targets/process_binding.hpp"
#include "targets/riscv/family.hpp"

namespace jitrig::riscv {
namespace {

/// The system opcode, unless it reaches fflags, frm or fcsr.
bool riscv_needs_qemu(const Abi& /*abi*/, ByteView instruction, Address /*pc*/) {
  const std::uint64_t word =
      instruction.size() < 4 ? 0 : load_unsigned(instruction.first(4), ByteOrder::little);
  const std::uint64_t csr = word >> 20U;
  return bit_field(word, 0, 7) == 0x73 && (bit_field(word, 12, 3) == 0 || csr < 1 || csr > 3);
}

CpuFault classify_riscv_exception(std::uint32_t cause) {
  switch (cause) {
  case 2:
    return CpuFault::illegal_instruction;
  case 3:
    return CpuFault::breakpoint;
  case 0:
  case 4:
  case 6:
    return CpuFault::alignment;
  default:
    return CpuFault::memory;
  }
}

} // namespace

ProcessBinding bind_process(const Abi& abi) {
  return {.classify_exception = classify_riscv_exception,
          .hybrid = HybridBinding{.registers = share_registers(bind_engines(abi), {"zero"}),
                                  .needs_qemu = riscv_needs_qemu}};
}

} // namespace jitrig::riscv
