#include "harness/plugin/bridge_fit.hpp"

#include "harness/support/error.hpp"

#include <fmt/core.h>

namespace jitrig {
namespace {

/// Empty if nothing is.
std::string find_misfit(const Abi& abi, const jitrig_fit& fit, Machine& thread) {
  constexpr Address page_size = 4096; // An ABI may reserve a little below the arguments.
  if (fit.events_size != sizeof(jitrig_events)) {
    return "it is of another version than the plugin";
  }
  if (fit.unwrapped != nullptr) {
    return fmt::format("QEMU does not call {} through it", fit.unwrapped);
  }
  if (abi.without_mode(thread.pc()) != abi.without_mode(fit.entry)) {
    return fmt::format("it reads the first pc as {:#x}, not {:#x}", thread.pc(), fit.entry);
  }
  const Address sp = thread.value(abi.slot_of(abi.stack_pointer));
  if (sp > fit.stack || fit.stack - sp > page_size) {
    return fmt::format("it reads the first stack pointer as {:#x}, not {:#x}", sp, fit.stack);
  }
  const std::uint64_t argument_count =
      thread.read_unsigned(fit.stack, abi.address_size, abi.byte_order).value_or(0);
  return argument_count == 0 ? "it cannot read the program's stack" : "";
}

} // namespace

void require_fit(const Abi& abi, const jitrig_fit& fit, Machine& first_thread) {
  if (const std::string misfit = find_misfit(abi, fit, first_thread); !misfit.empty()) {
    throw Error(
        fmt::format("jitrig's bridge does not fit the QEMU that it was linked into: {}. Run "
                    "`ci/build-qemu` with no --source",
                    misfit));
  }
}

} // namespace jitrig
