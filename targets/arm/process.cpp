#include "targets/arm/family.hpp"
#include "targets/process_binding.hpp"

#include <unicorn/unicorn.h>

namespace jitrig::arm {
namespace {

/// QEMU has no code in the kernel's page of helpers: it does their work, and returns.
constexpr Address kernel_helpers = 0xffff0000;

std::optional<Address> after_kernel_helper(const Abi& abi, const ThreadView& thread) {
  return thread.pc >= kernel_helpers ? std::optional(abi.without_mode(thread.reg(lr)))
                                     : std::nullopt;
}

bool arm_needs_qemu(const Abi& abi, ByteView instruction, Address pc) {
  if (pc >= kernel_helpers || instruction.size() < 2) {
    return true;
  }
  if (instruction.size() < 4) {
    return instruction[1] == 0xdf; // svc
  }
  std::uint64_t word = load_unsigned(instruction.first(4), ByteOrder::little);
  if ((pc & abi.mode_mask) != 0) {
    word = (word & 0xffffU) << 16U | word >> 16U;
    if (word >> 29U != 7 || bit_field(word, 26, 2) != 3) {
      return false;
    }
  } else if (bit_field(word, 24, 4) == 0xf) {
    return true; // svc
  }
  // Of coprocessor 15, Unicorn has a copy of the thread pointer, and the barriers.
  const bool is_transfer = (word & 0x0f000f10) == 0x0e000f10 || (word & 0x0fe00f00) == 0x0c400f00;
  return is_transfer && (word & 0x0fff0fff) != 0x0e1d0f70 && (word & 0x0fff0f10) != 0x0e070f10;
}

CpuFault classify_arm_exception(std::uint32_t number) {
  if (number == 3 || number == 4) {
    return CpuFault::memory;
  }
  return number == 7 ? CpuFault::breakpoint : CpuFault::illegal_instruction;
}

} // namespace

ProcessBinding bind_process(const Abi& abi) {
  HybridBinding hybrid{.registers = share_registers(bind_engines(abi), {"cpsr"}),
                       .needs_qemu = arm_needs_qemu,
                       .unfinished_block_bits = 0x0600fc00};
  // The flags only: Unicorn runs in a privileged mode, and the T bit goes with the program counter.
  hybrid.registers.push_back(
      {.qemu_name = "cpsr", .unicorn_id = UC_ARM_REG_CPSR, .bits = 0xf80f0000});
  hybrid.registers.push_back(
      {.qemu_name = "TPIDRURO", .unicorn_id = UC_ARM_REG_C13_C0_3, .only_qemu_writes = true});
  return {.kernel_destination = after_kernel_helper,
          .classify_exception = classify_arm_exception,
          .hybrid = std::move(hybrid)};
}

} // namespace jitrig::arm
