// PowerPC, in three ABIs: 32-bit System V (ppc), ELFv1 (ppc64) and ELFv2 (ppc64le).
//
// r1 is the stack pointer, r3-r10 carry arguments, and r14-r31, f14-f31 and the condition fields
// cr2-cr4 are callee-saved. r2 and r13 hold the TOC and thread pointers, which no frame saves.
// r31 is the frame pointer where there is one. r0 reads as zero in an address.
//
// A call leaves its return address in the link register, which can only be stored by way of a
// general register, and goes into the *caller's* frame: above the CFA, not below it. One
// instruction (stwu, stdu) moves r1 and stores its old value there, so every frame is in the back
// chain. The 64-bit ABIs have a red zone of 288 bytes; the 32-bit one has none.
//
// In ELFv1 a function's symbol names a descriptor of three words, the first of which points at the
// code. In ELFv2 a function may have two entry points, the first of which derives r2 from r12.
//
// There are two DWARF numberings. GCC and clang write their own in .eh_frame, and through the
// assembler in .debug_frame too: lr is 65, the condition fields are 68-75 and the vector registers
// 77-108. System V's, which GCC uses when it writes .debug_frame itself, has cr at 64 and lr at
// 108. ELFv2 has a rule for each saved condition field; the older ABIs let cr2 stand for them all.
//
// https://refspecs.linuxfoundation.org/elf/elfspec_ppc.pdf
// https://refspecs.linuxfoundation.org/ELF/ppc64/PPC-elf64abi.html
// https://openpowerfoundation.org/specifications/64bitelfabi/

#include "targets/ppc/registers.hpp"

#include <array>

namespace jitrig::ppc {

namespace {

constexpr DwarfRegister system_v_cr = 64;
constexpr DwarfRegister system_v_lr = 108;
constexpr DwarfRegister v0 = 77;
constexpr std::uint64_t saved_condition_bits = 0x00fff000;

std::vector<Register> listed_registers(std::uint8_t word, DwarfRegister whole_cr) {
  std::vector<Register> list;
  for (unsigned n = 0; n < 32; ++n) {
    list.push_back({"r" + std::to_string(n), n, word, RegisterClass::integer, n >= first_saved});
  }
  list[sp].aliases = {"sp"};
  list[2].aliases = {"toc"};
  list[fp].aliases = {"fp"};
  for (unsigned n = first_saved; n < 32; ++n) {
    list.push_back({"f" + std::to_string(n), f0 + n, 8, RegisterClass::floating, true});
  }
  list.push_back({"lr", lr, word, RegisterClass::special});
  list.push_back({"ctr", ctr, word, RegisterClass::special});
  list.push_back({"cr", whole_cr, 4, RegisterClass::special, true, saved_condition_bits});
  if (whole_cr != system_v_cr) {
    list.back().aliases = {"cr2"};
  }
  return list;
}

std::vector<OtherRegister> further_registers(std::uint8_t word, DwarfRegister whole_cr) {
  std::vector<OtherRegister> list;
  for (unsigned n = 0; n < first_saved; ++n) {
    list.push_back({"f" + std::to_string(n), f0 + n});
  }
  for (unsigned field = 0; field < 8; ++field) {
    if (cr0 + field != whole_cr) {
      list.push_back({.name = "cr" + std::to_string(field),
                      .dwarf = cr0 + field,
                      .callee_saved = field >= 2 && field <= 4,
                      .whole = whole_cr,
                      .size = 4,
                      .bits = 0xf0000000U >> (4 * field)});
    }
  }
  if (whole_cr != system_v_cr) {
    list.push_back({"cr", system_v_cr, true, whole_cr, 4});
  }
  list.push_back({"xer", 76});
  for (unsigned n = 0; n < 32; ++n) {
    // Column 108 is lr in one numbering and v31 in the other. Only 64-bit code has AltiVec by
    // default, and there it is lr only as a CIE's return column.
    if (v0 + n == system_v_lr && word == 4) {
      list.push_back({"lr", system_v_lr, false, lr, word});
    } else {
      list.push_back({"v" + std::to_string(n), v0 + n, n >= 20});
    }
  }
  list.push_back({"vrsave", 109, true});
  list.push_back({"vscr", 110});
  for (unsigned n = 20; n < 32; ++n) {
    list.push_back({"vr" + std::to_string(n), 1124 + n, true});
  }
  return list;
}

Abi with_common_facts(Abi abi, DwarfRegister whole_cr) {
  const bool wide = abi.address_size == 8;
  abi.elf_machine = wide ? 21 : 20; // EM_PPC64, EM_PPC
  abi.registers = listed_registers(abi.address_size, whole_cr);
  abi.other_registers = further_registers(abi.address_size, whole_cr);
  abi.stack_pointer = sp;
  abi.result_register = 3;
  abi.argument_registers = {3, 4, 5, 6};
  abi.split_column = {system_v_cr, whole_cr == system_v_cr ? std::vector{cr0 + 2, cr0 + 3, cr0 + 4}
                                                           : std::vector{whole_cr}};
  abi.restored_if_ruled = wide ? std::optional<DwarfRegister>(2) : std::nullopt;
  for (unsigned n = 20; n < 32; ++n) {
    if (wide || v0 + n != system_v_lr) {
      abi.saved_vectors.push_back({v0 + n, 1124 + n});
    }
  }
  abi.frame_pointer = fp;
  abi.return_column = lr;
  abi.link_register = lr;
  abi.red_zone = wide ? 288 : 0;
  abi.frame_chain = {
      .head = sp, .return_address_offset = wide ? 16 : 4, .return_address_in_next = true};
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{
      with_common_facts({.name = "ppc",
                         .aliases = {"powerpc", "ppc32", "powerpc32"},
                         .address_size = 4,
                         .byte_order = ByteOrder::big,
                         .linkage_size = 8},
                        cr0 + 2),
      with_common_facts({.name = "ppc64",
                         .aliases = {"powerpc64", "ppc64be"},
                         .byte_order = ByteOrder::big,
                         .elf_flags = 1,
                         .has_function_descriptors = true,
                         .linkage_size = 112},
                        cr0 + 2),
      with_common_facts({.name = "ppc64le",
                         .aliases = {"powerpc64le", "ppc64el"},
                         .elf_flags = 2,
                         .linkage_size = 32},
                        system_v_cr),
  };
  return list;
}

} // namespace jitrig::ppc
