#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::s390x {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  return {.relocations = {{R_390_32, absolute, 32},
                          {R_390_64, absolute, 64},
                          {R_390_PC32, pc_relative, 32},
                          {R_390_PC64, pc_relative, 64}},
          .has_tables_by_default = true};
}

} // namespace jitrig::s390x
