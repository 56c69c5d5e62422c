#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::mips {

ElfFacts elf_facts_of(const Abi& abi) {
  using enum DataRelocation::Kind;
  constexpr std::uint32_t pc32 = 248;
  return {.relocations = {{R_MIPS_32, absolute, 32},
                          {R_MIPS_64, absolute, 64},
                          {pc32, pc_relative, 32},
                          {pc32 | R_MIPS_64 << 8U, pc_relative, 64}},
          .has_compound_relocations = abi.address_size == 8,
          .is_bi_endian = true};
}

} // namespace jitrig::mips
