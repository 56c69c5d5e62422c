#include "targets/elf_facts.hpp"

#include <map>

namespace jitrig {

// Each family defines the second in its folder's elf_facts.cpp.
#define JITRIG_FAMILY(family)                                                                      \
  namespace family {                                                                               \
  std::span<const Abi> abis();                                                                     \
  ElfFacts elf_facts_of(const Abi& abi);                                                           \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY

const ElfFacts& elf_facts(const Abi& abi) {
  static const std::map<const Abi*, ElfFacts> facts = [] {
    std::map<const Abi*, ElfFacts> by_abi;
#define JITRIG_FAMILY(family)                                                                      \
  for (const Abi& member : family::abis()) {                                                       \
    by_abi.emplace(&member, family::elf_facts_of(member));                                         \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY
    return by_abi;
  }();
  return facts.at(&abi);
}

} // namespace jitrig
