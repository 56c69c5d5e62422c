#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::x86 {

ElfFacts elf_facts_of(const Abi& abi) {
  using enum DataRelocation::Kind;
  constexpr DwarfRegister pc = PerfRegisters::pc;
  constexpr DwarfRegister other = PerfRegisters::unlisted; // The flags and the segments
  if (abi.address_size == 4) {
    return {.relocations = {{R_386_32, absolute, 32}, {R_386_PC32, pc_relative, 32}},
            .has_tables_by_default = true,
            .perf = {"i686", {0, 3, 1, 2, 6, 7, 5, 4, pc}}};
  }
  return {.relocations = {{R_X86_64_32, absolute, 32},
                          {R_X86_64_32S, absolute, 32},
                          {R_X86_64_64, absolute, 64},
                          {R_X86_64_PC32, pc_relative, 32},
                          {R_X86_64_PLT32, pc_relative, 32},
                          {R_X86_64_PC64, pc_relative, 64}},
          .has_tables_by_default = true,
          .perf = {"x86_64", {0,     3,     2,     1,     4, 5, 6,  7,  pc, other, other, other,
                              other, other, other, other, 8, 9, 10, 11, 12, 13,    14,    15}}};
}

} // namespace jitrig::x86
