#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::x86 {

ElfFacts elf_facts_of(const Abi& abi) {
  using enum DataRelocation::Kind;
  if (abi.address_size == 4) {
    return {.relocations = {{R_386_32, absolute, 32}, {R_386_PC32, pc_relative, 32}}};
  }
  return {.relocations = {{R_X86_64_32, absolute, 32},
                          {R_X86_64_32S, absolute, 32},
                          {R_X86_64_64, absolute, 64},
                          {R_X86_64_PC32, pc_relative, 32},
                          {R_X86_64_PLT32, pc_relative, 32},
                          {R_X86_64_PC64, pc_relative, 64}}};
}

} // namespace jitrig::x86
