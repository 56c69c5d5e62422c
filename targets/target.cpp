#include "targets/target.hpp"

#include <map>
#include <stdexcept>

namespace jitrig {

// Each family defines this in its folder's target.cpp.
#define JITRIG_FAMILY(family)                                                                      \
  namespace family {                                                                               \
  std::span<const Target> targets();                                                               \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY

std::span<const Target* const> all_targets() {
  static const std::vector<const Target*> targets = [] {
    std::vector<const Target*> list;
#define JITRIG_FAMILY(family)                                                                      \
  for (const Target& target : family::targets()) {                                                 \
    list.push_back(&target);                                                                       \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY
    return list;
  }();
  return targets;
}

const Target* find_target(std::string_view spelling) {
  const Abi* abi = find_abi(spelling);
  return abi != nullptr ? &target_of(*abi) : nullptr;
}

Decoder& Target::shared_decoder() const {
  thread_local std::map<const Target*, std::unique_ptr<Decoder>> decoders;
  std::unique_ptr<Decoder>& shared = decoders[this];
  if (!shared) {
    shared = decoder();
  }
  return *shared;
}

const Target& target_of(const Abi& abi) {
  for (const Target* target : all_targets()) {
    if (&target->abi == &abi) {
      return *target;
    }
  }
  throw std::logic_error("the family of " + abi.name + " lists its ABI but no target");
}

} // namespace jitrig
