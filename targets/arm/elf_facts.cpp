#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::arm {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  return {.relocations = {{R_ARM_ABS32, absolute, 32},
                          {R_ARM_REL32, pc_relative, 32},
                          {R_ARM_PREL31, pc_relative, 31}},
          .is_bi_endian = true,
          .has_exidx = true};
}

} // namespace jitrig::arm
