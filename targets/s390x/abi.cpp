// z/Architecture, big-endian, with instructions of 2, 4 and 6 bytes.
//
// r15 is the stack pointer, r14 the link register, and r2-r6 carry arguments. r6-r13 and f8-f15 are
// callee-saved; r11 is the frame pointer where there is one. r0 reads as zero in an address.
//
// A caller leaves 160 bytes at the bottom of its frame, and the callee saves its general registers
// there with one stmg, r15 among them, before it has a frame of its own. The CFA is the top of that
// area: 160 bytes above the caller's stack pointer. So r15 needs a rule of its own once it has
// moved: with none, libgcc, GDB and libdw leave it unchanged. There is no red zone. The back chain,
// at the bottom of the area, is optional.
//
// Leaf functions keep general registers in f0-f7 rather than in memory, and the reverse happens
// too. DWARF numbers the floating-point registers evens first: f0, f2, f4, f6, f1 and so on.
//
// https://github.com/IBM/s390x-abi

#include "targets/s390x/registers.hpp"

namespace jitrig::s390x {

namespace {

Abi describe_abi() {
  Abi abi{
      .name = "s390x",
      .aliases = {"systemz"},
      .byte_order = ByteOrder::big,
      .elf_machine = 22, // EM_S390
      .instruction_alignment = 2,
      .stack_pointer = sp,
      .result_register = 2,
      .argument_registers = {2, 3, 4, 5},
      .frame_pointer = fp,
      .return_column = link,
      .link_register = link,
      .cfa_above_caller_sp = save_area_size,
      .linkage_size = save_area_size,
      .stack_alignment = 8,
      .frame_chain =
          FrameChain{.head = sp, .return_address_offset = 8 * link, .return_address_in_next = true},
      .stack_pointer_needs_rule = true,
      .exception_registers = {6, 7, 8, 9}};
  for (unsigned n = 0; n < 16; ++n) {
    abi.registers.push_back(
        {"r" + std::to_string(n), n, 8, RegisterClass::integer, n >= 6 && n <= 13});
  }
  abi.registers[fp].aliases = {"fp"};
  abi.registers[link].aliases = {"lr"};
  abi.registers[sp].aliases = {"sp"};
  for (const unsigned n : floating_order) {
    abi.registers.push_back(
        {"f" + std::to_string(n), floating(n), 8, RegisterClass::floating, n >= 8});
  }
  for (unsigned n = 0; n < 16; ++n) {
    abi.other_registers.push_back({"cr" + std::to_string(n), 32 + n});
    abi.other_registers.push_back({"a" + std::to_string(n), 48 + n});
    abi.other_registers.push_back({"v" + std::to_string(16 + floating_order[n]), 68 + n});
  }
  abi.other_registers.push_back({"pswm", 64});
  abi.other_registers.push_back({"pswa", 65});
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{describe_abi()};
  return list;
}

} // namespace jitrig::s390x
