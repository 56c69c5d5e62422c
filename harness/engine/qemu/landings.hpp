#pragma once

// Some instructions cannot be stepped in QEMU. The thread runs over them instead, to a breakpoint
// at each place where it may land.

#include "harness/engine/engine.hpp"
#include "targets/process_binding.hpp"

namespace jitrig {

/// For an instruction that enters the kernel, `sigreturn` apart; otherwise none.
std::vector<Address> landings_after_kernel(const Abi& abi, const ProcessBinding& process,
                                           Machine& machine,
                                           const std::optional<Instruction>& next);
/// For an exclusive load with its store close behind; otherwise none.
std::vector<Address> landings_after_exclusive(const Abi& abi, const ProcessBinding& process,
                                              Decoder& decoder, Machine& machine);

} // namespace jitrig
