// SPARC V9, big-endian.
//
// Code sees eight global registers and a window of 24 more: outs, locals and ins. `save` opens a
// new window, whose ins are the old one's outs, and moves the stack pointer in the same
// instruction; `restore` goes back. So a caller's locals and ins are callee-saved without any
// store, its stack pointer o6 becomes the callee's frame pointer i6, and the link register o7
// becomes i7. No floating-point register is callee-saved.
//
// Old windows reach memory only when the processor runs out of them or is asked to flush them, each
// into the 128 bytes at the bottom of its own frame. DW_CFA_GNU_window_save says that they are
// there, so whoever stops a thread must flush them first, as the kernel does.
//
// The stack and frame pointers are 2047 less than the addresses that they stand for, and the CFA is
// the true address. Every transfer of control has a delay slot, which a branch may annul. A call
// saves its own address, so execution resumes 8 bytes past the saved one.
//
// The ABI is the SPARC Compliance Definition 2.4.1: https://sparc.org/technical-documents/

#include "targets/sparc/registers.hpp"

#include <array>

namespace jitrig::sparc {

namespace {

Abi describe_abi() {
  Abi abi{.name = "sparc64",
          .aliases = {"sparcv9"},
          .byte_order = ByteOrder::big,
          .elf_machine = 43, // EM_SPARCV9
          .has_delay_slots = true,
          .has_register_windows = true,
          .stack_pointer = sp,
          .result_register = 8,
          .argument_registers = {8, 9, 10, 11},
          .frame_pointer = fp,
          .return_column = o7,
          .link_register = o7,
          .return_address_offset = 8,
          .cfa_above_caller_sp = bias,
          .stack_bias = bias,
          .linkage_size = 176,
          .frame_chain = FrameChain{.head = sp,
                                    .next_offset = spill_offset(fp),
                                    .return_address_offset = spill_offset(i7)},
          .exception_registers = {24, 25, 26, 27}};
  for (unsigned n = 0; n < 32; ++n) {
    abi.registers.push_back({.name = "goli"[n / 8] + std::to_string(n % 8),
                             .dwarf = n,
                             .size = 8,
                             .callee_saved = n >= l0,
                             .aliases = {"r" + std::to_string(n)}});
    abi.other_registers.push_back({"f" + std::to_string(n), 32 + n});
  }
  for (const auto& [reg, name] : {std::pair{sp, "sp"}, std::pair{fp, "fp"}}) {
    abi.registers[reg].aliases.push_back(abi.registers[reg].name);
    abi.registers[reg].name = name;
  }
  for (unsigned n = 0; n < 16; ++n) {
    abi.other_registers.push_back({"f" + std::to_string(32 + 2 * n), 72 + n});
  }
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{describe_abi()};
  return list;
}

} // namespace jitrig::sparc
