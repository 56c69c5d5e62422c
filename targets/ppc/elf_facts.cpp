#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::ppc {

ElfFacts elf_facts_of(const Abi& abi) {
  using enum DataRelocation::Kind;
  // The 64-bit ABIs keep the 32-bit one's numbers.
  return {.relocations = {{R_PPC_ADDR32, absolute, 32},
                          {R_PPC_UADDR32, absolute, 32},
                          {R_PPC_REL32, pc_relative, 32},
                          {R_PPC64_ADDR64, absolute, 64},
                          {R_PPC64_UADDR64, absolute, 64},
                          {R_PPC64_REL64, pc_relative, 64}},
          .is_bi_endian = true,
          .has_local_entries = abi.address_size == 8,
          .has_tables_by_default = true};
}

} // namespace jitrig::ppc
