#include "targets/aarch64/family.hpp"
#include "targets/process_binding.hpp"

namespace jitrig::aarch64 {
namespace {

std::uint64_t first_word(ByteView code) {
  return code.size() < 4 ? 0 : load_unsigned(code.first(4), ByteOrder::little);
}

Exclusive aarch64_exclusive_access(const Abi& /*abi*/, ByteView code) {
  const std::uint64_t word = first_word(code);
  const bool is_pair_swap = (word & 0x80200000) == 0x00200000; // casp shares the encoding
  if ((word & 0x3f800000) != 0x08000000 || is_pair_swap) {
    return Exclusive::none;
  }
  return bit_field(word, 22, 1) != 0 ? Exclusive::load : Exclusive::store;
}

CpuFault classify_aarch64_exception(std::uint32_t number) {
  switch (number) {
  case 3:
  case 4:
    return CpuFault::memory;
  case 7:
    return CpuFault::breakpoint;
  default:
    return CpuFault::illegal_instruction;
  }
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.exclusive_access = aarch64_exclusive_access,
          .classify_exception = classify_aarch64_exception};
}

} // namespace jitrig::aarch64
