// AArch64, in both byte orders. Instructions are little-endian in either.
//
// A call leaves the return address in x30. x19-x29 survive a call, and so do the low 64 bits of
// v8-v15, which assemblers call d8-d15 and DWARF numbers 72-79. x29 heads a chain of frame records,
// each an x29 and an x30, which may lie anywhere in a frame. x16 and x17 belong to veneers. sp is
// always 16-aligned, and there is no red zone.
//
// Pointer authentication puts a signature in the top bits of x30. The rows say when it is there by
// toggling a hidden state, with the opcode that SPARC uses for register windows. The size of an SVE
// frame is known only at run time, so its CFA is an expression in vg, the number of 64-bit granules
// in a vector.
//
// https://github.com/ARM-software/abi-aa/blob/main/aapcs64/aapcs64.rst
// https://github.com/ARM-software/abi-aa/blob/main/aadwarf64/aadwarf64.rst

#include "targets/aarch64/registers.hpp"

#include <array>

namespace jitrig::aarch64 {
namespace {

void add_registers(Abi& abi) {
  for (DwarfRegister x = 0; x <= lr; ++x) {
    abi.registers.push_back({.name = 'x' + std::to_string(x),
                             .dwarf = x,
                             .size = 8,
                             .callee_saved = x >= 19 && x <= fp,
                             .aliases = {'w' + std::to_string(x)}});
  }
  abi.registers[fp].aliases.emplace_back("fp");
  abi.registers[lr].aliases.emplace_back("lr");
  abi.registers.push_back({.name = "sp", .dwarf = sp, .size = 8});
  for (unsigned v = 0; v < 32; ++v) {
    const std::string number = std::to_string(v);
    if (is_callee_saved_vector(v)) {
      abi.registers.push_back({.name = 'v' + number,
                               .dwarf = v0 + v,
                               .size = 8,
                               .kind = RegisterClass::floating,
                               .callee_saved = true,
                               .aliases = {'d' + number, 'q' + number, 'b' + number},
                               .part_name = 'd' + number});
    } else {
      // The vector and SVE calling conventions keep v16-v23, z8-z23 and p4-p15 as well.
      abi.other_registers.push_back(
          {.name = 'v' + number, .dwarf = v0 + v, .callee_saved = v >= 16 && v <= 23});
    }
    abi.other_registers.push_back(
        {.name = 'z' + number, .dwarf = 96 + v, .callee_saved = v >= 8 && v <= 23});
    if (v < 16) {
      abi.other_registers.push_back(
          {.name = 'p' + number, .dwarf = 48 + v, .callee_saved = v >= 4});
    }
  }
  abi.registers.push_back({.name = "vg", .dwarf = vg, .size = 8, .kind = RegisterClass::special});
  abi.other_registers.push_back({.name = "pc", .dwarf = pc});
  abi.other_registers.push_back({.name = "elr", .dwarf = 33});
  abi.other_registers.push_back({.name = "ra_sign_state", .dwarf = 34});
  abi.other_registers.push_back({.name = "ffr", .dwarf = 47});
}

Abi make_abi(std::string name, std::vector<std::string> aliases, ByteOrder order) {
  Abi abi{.name = std::move(name),
          .aliases = std::move(aliases),
          .byte_order = order,
          .elf_machine = 183,
          .signature_bits = ~low_bits(48), // Linux gives programs 48 bits of address.
          .stack_pointer = sp,
          .argument_registers = {0, 1, 2, 3},
          .frame_pointer = fp,
          .return_column = lr,
          .link_register = lr,
          .frame_chain = FrameChain{.head = fp, .return_address_offset = 8}};
  add_registers(abi);
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{
      make_abi("aarch64", {"arm64", "armv8"}, ByteOrder::little),
      make_abi("aarch64_be", {"arm64_be", "arm64be", "aarch64be"}, ByteOrder::big)};
  return list;
}

} // namespace jitrig::aarch64
