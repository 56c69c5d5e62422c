#include "targets/process_binding.hpp"
#include "targets/x86/family.hpp"

#include <unicorn/unicorn.h>

#include <algorithm>
#include <cstring>

namespace jitrig::x86 {
namespace {

/// From the opcode on.
ByteView without_prefixes(const Abi& abi, ByteView code) {
  constexpr std::array legacy{0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
  while (!code.empty() && (std::ranges::count(legacy, code[0]) != 0 ||
                           (abi.address_size == 8 && code[0] >> 4U == 4))) {
    code = code.subspan(1);
  }
  return code;
}

bool x86_needs_qemu(const Abi& abi, ByteView instruction, Address /*pc*/) {
  const ByteView code = without_prefixes(abi, instruction);
  if (code.empty()) {
    return true;
  }
  if (code[0] != 0x0f) {
    // Segment moves, VEX (which Unicorn takes for SSE), int, port I/O, hlt, cli and sti.
    constexpr std::array opcodes{0x8c, 0x8e, 0xc4, 0xc5, 0xcc, 0xcd, 0xe4, 0xe5, 0xe6,
                                 0xe7, 0xec, 0xed, 0xee, 0xef, 0xf4, 0xfa, 0xfb};
    return std::ranges::count(opcodes, code[0]) != 0;
  }
  // System groups, syscall, control registers, MSRs, rdtsc, sysenter, fs and gs pushes, and cpuid.
  constexpr std::array escaped{0x00, 0x01, 0x05, 0x20, 0x22, 0x30, 0x31,
                               0x32, 0x34, 0xa0, 0xa1, 0xa2, 0xa8, 0xa9};
  return code.size() < 2 || std::ranges::count(escaped, code[1]) != 0;
}

/// In 32-bit mode Unicorn reaches a segment's base only through its model-specific register.
std::optional<uc_x86_msr> base_msr(int id) {
  if (id != UC_X86_REG_FS_BASE && id != UC_X86_REG_GS_BASE) {
    return std::nullopt;
  }
  return uc_x86_msr{.rid = id == UC_X86_REG_FS_BASE ? 0xc0000100 : 0xc0000101, .value = 0};
}

bool read_segment_base(uc_engine* unicorn, int id, std::span<std::uint8_t> value) {
  std::optional<uc_x86_msr> msr = base_msr(id);
  if (msr) {
    uc_reg_read(unicorn, UC_X86_REG_MSR, &*msr);
    std::memcpy(value.data(), &msr->value, value.size());
  }
  return msr.has_value();
}

bool write_segment_base(uc_engine* unicorn, int id, ByteView value) {
  std::optional<uc_x86_msr> msr = base_msr(id);
  if (msr) {
    std::memcpy(&msr->value, value.data(), value.size());
    uc_reg_write(unicorn, UC_X86_REG_MSR, &*msr);
  }
  return msr.has_value();
}

/// Without OSFXSR, `fxsave` leaves out the vector registers that the dynamic loader must keep.
void save_vectors_too(uc_engine* unicorn, Address /*spare_page*/) {
  std::uint64_t control = 0;
  uc_reg_read(unicorn, UC_X86_REG_CR4, &control);
  control |= 0x600;
  uc_reg_write(unicorn, UC_X86_REG_CR4, &control);
}

std::vector<SharedRegister> x86_shared_registers(const Abi& abi) {
  // QEMU's stub ignores the x87 tags, which neither emulator checks.
  std::vector<SharedRegister> list = share_registers(
      bind_engines(abi), {"eflags", "cs", "ss", "ds", "es", "fs", "gs", "fstat", "ftag"});
  // The arithmetic flags, the direction, and the ID bit that shows `cpuid` is there.
  list.push_back({.qemu_name = "eflags", .unicorn_id = UC_X86_REG_EFLAGS, .bits = 0x200cd5});
  list.push_back({.qemu_name = "fs_base", .unicorn_id = UC_X86_REG_FS_BASE});
  list.push_back({.qemu_name = "gs_base", .unicorn_id = UC_X86_REG_GS_BASE});
  // QEMU's versions disagree on how the top of the x87 stack renumbers it, so there it stays zero.
  list.push_back({.qemu_name = "fstat", .unicorn_id = UC_X86_REG_FPSW, .bits = 0xc7ff});
  return list;
}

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

ProcessBinding bind_process(const Abi& abi) {
  // The last CPU before AVX. The features taken away are those that QEMU would warn about.
  return {.classify_exception = classify_x86_exception,
          .hybrid =
              HybridBinding{.qemu_cpu = abi.address_size == 8 ? "Nehalem" : "Nehalem,-lm,-syscall",
                            .registers = x86_shared_registers(abi),
                            .needs_qemu = x86_needs_qemu,
                            .read_register = read_segment_base,
                            .write_register = write_segment_base,
                            .prepare = save_vectors_too}};
}

} // namespace jitrig::x86
