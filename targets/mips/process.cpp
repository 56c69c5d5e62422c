#include "targets/mips/family.hpp"
#include "targets/process_binding.hpp"

namespace jitrig::mips {
namespace {

CpuFault classify_mips_exception(std::uint32_t number) {
  switch (number) {
  case 12:
  case 13:
    return CpuFault::alignment;
  case 18:
  case 22:
    return CpuFault::breakpoint;
  case 19:
  case 20:
    return CpuFault::illegal_instruction;
  case 21:
  case 23:
    return CpuFault::arithmetic;
  default:
    return CpuFault::memory;
  }
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.classify_exception = classify_mips_exception};
}

} // namespace jitrig::mips
