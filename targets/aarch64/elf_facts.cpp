#include "targets/elf_facts.hpp"

#include <elf.h>

namespace jitrig::aarch64 {

ElfFacts elf_facts_of(const Abi& abi) {
  using enum DataRelocation::Kind;
  PerfRegisters perf{abi.byte_order == ByteOrder::little ? "aarch64" : ""};
  for (DwarfRegister reg = 0; reg <= abi.stack_pointer; ++reg) {
    perf.order.push_back(reg);
  }
  perf.order.push_back(PerfRegisters::pc);
  return {.relocations = {{R_AARCH64_ABS32, absolute, 32},
                          {R_AARCH64_ABS64, absolute, 64},
                          {R_AARCH64_PREL32, pc_relative, 32},
                          {R_AARCH64_PREL64, pc_relative, 64}},
          .is_bi_endian = true,
          .has_tables_by_default = true,
          .perf = perf};
}

} // namespace jitrig::aarch64
