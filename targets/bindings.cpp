#include "targets/process_binding.hpp"
#include "targets/target.hpp"

#include <algorithm>
#include <stdexcept>

namespace jitrig {

#define JITRIG_FAMILY(family)                                                                      \
  namespace family {                                                                               \
  std::span<const Target> targets();                                                               \
  const EngineBinding& bind_engines(const Abi& abi);                                               \
  ProcessBinding bind_process(const Abi& abi);                                                     \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY

namespace {

struct FamilyBindings {
  std::span<const Target> (*targets)();
  const EngineBinding& (*engines)(const Abi&);
  ProcessBinding (*process)(const Abi&);
};

const FamilyBindings& family_of(const Abi& abi) {
#define JITRIG_FAMILY(family)                                                                      \
  FamilyBindings{family::targets, family::bind_engines, family::bind_process},
  static constexpr std::array families{
#include "targets/registry.def"
  };
#undef JITRIG_FAMILY
  for (const FamilyBindings& family : families) {
    if (std::ranges::any_of(family.targets(),
                            [&](const Target& target) { return &target.abi == &abi; })) {
      return family;
    }
  }
  throw std::logic_error("no family has a target for " + abi.name);
}

} // namespace

const EngineBinding& Target::engines() const { return family_of(abi).engines(abi); }

ProcessBinding bind_process(const Abi& abi) { return family_of(abi).process(abi); }

} // namespace jitrig
