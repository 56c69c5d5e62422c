#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::loongarch {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  // These are newer than glibc 2.36's <elf.h>.
  constexpr std::uint32_t pcrel32 = 99;
  constexpr std::uint32_t relax = 100;
  constexpr std::uint32_t add6 = 105;
  constexpr std::uint32_t sub6 = 106;
  constexpr std::uint32_t pcrel64 = 109;
  return {.relocations = {{R_LARCH_32, absolute, 32},
                          {R_LARCH_64, absolute, 64},
                          {pcrel32, pc_relative, 32},
                          {pcrel64, pc_relative, 64},
                          {add6, add, 6},
                          {R_LARCH_ADD8, add, 8},
                          {R_LARCH_ADD16, add, 16},
                          {R_LARCH_ADD32, add, 32},
                          {R_LARCH_ADD64, add, 64},
                          {sub6, subtract, 6},
                          {R_LARCH_SUB8, subtract, 8},
                          {R_LARCH_SUB16, subtract, 16},
                          {R_LARCH_SUB32, subtract, 32},
                          {R_LARCH_SUB64, subtract, 64},
                          {relax, hint, 0}}};
}

} // namespace jitrig::loongarch
