#include "targets/aarch64/family.hpp"
#include "targets/process_binding.hpp"

#include <unicorn/unicorn.h>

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

bool aarch64_needs_qemu(const Abi& /*abi*/, ByteView instruction, Address /*pc*/) {
  const std::uint64_t word = first_word(instruction);
  if (word >> 24U == 0xd4) {
    return true; // svc, brk and their kin
  }
  if ((word & 0xffd00000) != 0xd5100000) {
    return false;
  }
  // Of the system registers, Unicorn has the flags, the floating-point pair, a copy of the thread
  // pointer, and the size that its own `dc zva` clears.
  switch (bit_field(word, 5, 15)) {
  case 0x5a10:
  case 0x5a20:
  case 0x5a21:
  case 0x5807:
    return false;
  case 0x5e82:
    return bit_field(word, 21, 1) == 0;
  default:
    return true;
  }
}

HybridBinding bind_aarch64_hybrid(const Abi& abi) {
  // This CPU cannot sign. So Unicorn must not, or a forked child, which QEMU runs alone, could not
  // return from the frames that it inherits.
  HybridBinding hybrid{
      .qemu_cpu = "neoverse-n1",
      .registers = share_registers(bind_engines(abi), {"cpsr", "pauth_dmask", "pauth_cmask"}),
      .needs_qemu = aarch64_needs_qemu,
      .prepare = [](uc_struct* unicorn, Address page) { set_signing(unicorn, page, false); }};
  hybrid.registers.push_back(
      {.qemu_name = "cpsr", .unicorn_id = UC_ARM64_REG_NZCV, .bits = 0xf0000000});
  hybrid.registers.push_back(
      {.qemu_name = "TPIDR_EL0", .unicorn_id = UC_ARM64_REG_TPIDR_EL0, .only_qemu_writes = true});
  return hybrid;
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

ProcessBinding bind_process(const Abi& abi) {
  return {.exclusive_access = aarch64_exclusive_access,
          .classify_exception = classify_aarch64_exception,
          .hybrid = bind_aarch64_hybrid(abi)};
}

} // namespace jitrig::aarch64
