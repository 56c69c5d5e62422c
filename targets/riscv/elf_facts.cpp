#include "targets/elf_facts.hpp"
#include "targets/riscv/family.hpp"

#include <elf.h>

namespace jitrig::riscv {

ElfFacts elf_facts_of(const Abi& /*abi*/) {
  using enum DataRelocation::Kind;
  // Linker relaxation moves code, so even distances within a function are relocated.
  return {.relocations = {{R_RISCV_32, absolute, 32},
                          {R_RISCV_64, absolute, 64},
                          {R_RISCV_32_PCREL, pc_relative, 32},
                          {R_RISCV_SET6, truncating, 6},
                          {R_RISCV_SET8, truncating, 8},
                          {R_RISCV_SET16, truncating, 16},
                          {R_RISCV_SET32, truncating, 32},
                          {R_RISCV_ADD8, add, 8},
                          {R_RISCV_ADD16, add, 16},
                          {R_RISCV_ADD32, add, 32},
                          {R_RISCV_ADD64, add, 64},
                          {R_RISCV_SUB6, subtract, 6},
                          {R_RISCV_SUB8, subtract, 8},
                          {R_RISCV_SUB16, subtract, 16},
                          {R_RISCV_SUB32, subtract, 32},
                          {R_RISCV_SUB64, subtract, 64},
                          {R_RISCV_RELAX, hint, 0}},
          .is_bi_endian = true,
          .attributes_section = ".riscv.attributes",
          .decoder_for_attributes = decoder_for_attributes};
}

} // namespace jitrig::riscv
