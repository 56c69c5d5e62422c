#include "targets/process_binding.hpp"
#include "targets/sparc/family.hpp"

namespace jitrig::sparc {
namespace {

/// `setjmp` and `longjmp` have traps of their own.
std::optional<Address> after_context_trap(const Abi& abi, const ThreadView& thread) {
  constexpr std::uint64_t get_context = 0x91d0206e;
  constexpr std::uint64_t set_context = 0x91d0206f;
  constexpr Address pc_offset = 40;
  switch (thread.code.size() < 4 ? 0 : load_unsigned(thread.code.first(4), abi.byte_order)) {
  case get_context:
    return thread.pc + 4;
  case set_context:
    return thread.word(thread.reg(o0) + pc_offset);
  default:
    return std::nullopt;
  }
}

} // namespace

ProcessBinding bind_process(const Abi& /*abi*/) {
  return {.kernel_destination = after_context_trap};
}

} // namespace jitrig::sparc
