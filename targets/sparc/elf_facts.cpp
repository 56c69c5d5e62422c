#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::sparc {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  return {.relocations = {{R_SPARC_32, absolute, 32},
                          {R_SPARC_UA32, absolute, 32},
                          {R_SPARC_64, absolute, 64},
                          {R_SPARC_UA64, absolute, 64},
                          {R_SPARC_DISP32, pc_relative, 32},
                          {R_SPARC_DISP64, pc_relative, 64}}};
}

} // namespace jitrig::sparc
