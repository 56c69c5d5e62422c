#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::aarch64 {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  return {.relocations = {{R_AARCH64_ABS32, absolute, 32},
                          {R_AARCH64_ABS64, absolute, 64},
                          {R_AARCH64_PREL32, pc_relative, 32},
                          {R_AARCH64_PREL64, pc_relative, 64}},
          .is_bi_endian = true};
}

} // namespace jitrig::aarch64
