#include "targets/process_binding.hpp"
#include "targets/x86/family.hpp"

namespace jitrig::x86 {
namespace {

CpuFault classify_x86_exception(std::uint32_t vector) {
  switch (vector) {
  case 0:
  case 16:
  case 19:
    return CpuFault::arithmetic;
  case 1:
  case 3:
    return CpuFault::breakpoint;
  case 6:
    return CpuFault::illegal_instruction;
  default:
    return CpuFault::memory;
  }
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.classify_exception = classify_x86_exception};
}

} // namespace jitrig::x86
