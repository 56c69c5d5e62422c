#include "targets/arm/family.hpp"
#include "targets/process_binding.hpp"

namespace jitrig::arm {
namespace {

/// QEMU has no code in the kernel's page of helpers: it does their work, and returns.
constexpr Address kernel_helpers = 0xffff0000;

std::optional<Address> after_kernel_helper(const Abi& abi, const ThreadView& thread) {
  return thread.pc >= kernel_helpers ? std::optional(abi.without_mode(thread.reg(lr)))
                                     : std::nullopt;
}

CpuFault classify_arm_exception(std::uint32_t number) {
  if (number == 3 || number == 4) {
    return CpuFault::memory;
  }
  return number == 7 ? CpuFault::breakpoint : CpuFault::illegal_instruction;
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.kernel_destination = after_kernel_helper, .classify_exception = classify_arm_exception};
}

} // namespace jitrig::arm
