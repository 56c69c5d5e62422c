#include "targets/process_binding.hpp"
#include "targets/riscv/family.hpp"

namespace jitrig::riscv {
namespace {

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

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.classify_exception = classify_riscv_exception};
}

} // namespace jitrig::riscv
