// x86-64 and i386, as System V defines them.
//
// A call pushes the return address, so on entry the CFA is one word above the stack pointer and the
// return column is no real register. The stack is 16-aligned just before each call. No vector or
// x87 register survives a call.
//
// x86-64 keeps rbx, rbp and r12-r15, passes the first argument in rdi and returns in rax. The 128
// bytes below rsp are a red zone that signals leave alone. Its DWARF numbers do not follow the
// instruction encoding: they run rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp.
//
// i386 keeps ebx, esi, edi and ebp, passes arguments on the stack and has no red zone. Its DWARF
// numbers do follow the encoding, so esp is 4 and ebp is 5; Darwin's .eh_frame swaps those two.
// Code finds its own address with a call and a pop, a function that returns a structure pops the
// hidden argument, and 64-bit fields are only 4-aligned.
//
// https://gitlab.com/x86-psABIs/x86-64-ABI
// https://gitlab.com/x86-psABIs/i386-ABI

#include "targets/x86/registers.hpp"

#include <array>

namespace jitrig::x86 {
namespace {

void name_series(Abi& abi, const std::string& prefix, unsigned first, unsigned count,
                 DwarfRegister dwarf) {
  for (unsigned i = 0; i < count; ++i) {
    abi.other_registers.push_back({.name = prefix + std::to_string(first + i), .dwarf = dwarf + i});
  }
}

void name_each(Abi& abi, std::initializer_list<const char*> names, DwarfRegister dwarf) {
  for (const char* name : names) {
    abi.other_registers.push_back({.name = name, .dwarf = dwarf++});
  }
}

void add_integers(Abi& abi, std::initializer_list<const char*> names,
                  std::initializer_list<DwarfRegister> callee_saved) {
  for (const char* name : names) {
    const auto dwarf = static_cast<DwarfRegister>(abi.registers.size());
    abi.registers.push_back({.name = name, .dwarf = dwarf, .size = abi.address_size});
  }
  for (const DwarfRegister dwarf : callee_saved) {
    abi.registers[dwarf].callee_saved = true;
  }
  abi.registers[abi.stack_pointer].aliases = {"sp"};
  abi.registers[abi.frame_pointer].aliases = {"fp"};
  abi.frame_chain = {.head = abi.frame_pointer, .return_address_offset = abi.address_size};
}

Abi make_x86_64() {
  Abi abi{.name = "x86_64",
          .aliases = {"amd64", "x86-64", "x64"},
          .elf_machine = 62,
          .instruction_alignment = 1,
          .stack_pointer = rsp,
          .argument_registers = {5, 4, 1, 2}, // rdi, rsi, rdx and rcx
          .frame_pointer = rbp,
          .return_column = rip,
          .red_zone = 128};
  add_integers(abi,
               {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11",
                "r12", "r13", "r14", "r15"},
               {rbx, rbp, r12, r13, r14, r15});
  name_each(abi, {"rip"}, rip);
  name_series(abi, "xmm", 0, 16, 17);
  name_series(abi, "st", 0, 8, 33);
  name_series(abi, "mm", 0, 8, 41);
  name_each(abi, {"rflags", "es", "cs", "ss", "ds", "fs", "gs"}, 49);
  name_each(abi, {"fs.base", "gs.base"}, 58);
  name_each(abi, {"tr", "ldtr", "mxcsr", "fcw", "fsw"}, 62);
  name_series(abi, "xmm", 16, 16, 67);
  name_series(abi, "k", 0, 8, 118);
  name_series(abi, "r", 16, 16, 130);
  return abi;
}

Abi make_i386() {
  Abi abi{.name = "i386",
          .aliases = {"i486", "i586", "i686", "x86", "ia32"},
          .address_size = 4,
          .elf_machine = 3,
          .uint64_alignment = 4,
          .instruction_alignment = 1,
          .stack_pointer = esp,
          .frame_pointer = ebp,
          .return_column = eip};
  add_integers(abi, {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"}, {ebx, ebp, esi, edi});
  name_each(abi, {"eip", "eflags"}, eip);
  name_series(abi, "st", 0, 8, 11);
  name_series(abi, "xmm", 0, 8, 21);
  name_series(abi, "mm", 0, 8, 29);
  name_each(abi, {"fcw", "fsw", "mxcsr", "es", "cs", "ss", "ds", "fs", "gs"}, 37);
  name_each(abi, {"tr", "ldtr"}, 48);
  name_series(abi, "k", 0, 8, 93);
  return abi;
}

} // namespace

std::span<const Abi> abis() {
  static const std::array list{make_x86_64(), make_i386()};
  return list;
}

} // namespace jitrig::x86
