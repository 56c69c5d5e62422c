#include "targets/ppc/family.hpp"
#include "targets/process_binding.hpp"

namespace jitrig::ppc {
namespace {

constexpr std::uint64_t system_call_word = 0x44000002;

std::uint64_t instruction_word(const Abi& abi, ByteView code) {
  return code.size() < 4 ? 0 : load_unsigned(code.first(4), abi.byte_order);
}

/// The extended opcode of an instruction whose primary one is 31; otherwise zero.
std::uint64_t extended_opcode(std::uint64_t word) {
  return word >> 26U == 31 ? bit_field(word, 1, 10) : 0;
}

Exclusive ppc_exclusive_access(const Abi& abi, ByteView code) {
  switch (extended_opcode(instruction_word(abi, code))) {
  case 20:
  case 52:
  case 84:
  case 116:
  case 276:
    return Exclusive::load;
  case 150:
  case 182:
  case 214:
  case 694:
  case 726:
    return Exclusive::store;
  default:
    return Exclusive::none;
  }
}

/// The 32-bit C library switches contexts with a system call.
std::optional<Address> after_swapcontext(const Abi& abi, const ThreadView& thread) {
  constexpr std::uint64_t swapcontext = 249;
  constexpr Address registers_pointer = 48;
  constexpr Address pc_offset = Address{32} * 4;
  if (abi.address_size != 4 || instruction_word(abi, thread.code) != system_call_word ||
      thread.reg(r0) != swapcontext || thread.reg(4) == 0) {
    return std::nullopt;
  }
  return thread.word(thread.word(thread.reg(4) + registers_pointer) + pc_offset);
}

CpuFault classify_ppc_exception(std::uint32_t number) {
  if (number == 2 || number == 3) {
    return CpuFault::memory;
  }
  return number == 5 ? CpuFault::alignment : CpuFault::illegal_instruction;
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.exclusive_access = ppc_exclusive_access,
          .kernel_destination = after_swapcontext,
          .classify_exception = classify_ppc_exception};
}

} // namespace jitrig::ppc
