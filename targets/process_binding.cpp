#include "targets/process_binding.hpp"

#include "targets/target.hpp"

#include <algorithm>

namespace jitrig {

#define JITRIG_FAMILY(family)                                                                      \
  namespace family {                                                                               \
  std::span<const Target> targets();                                                               \
  ProcessBinding bind_process(const Abi& abi);                                                     \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY

ProcessBinding bind_process(const Abi& abi) {
  const auto has_abi = [&](const Target& target) { return &target.abi == &abi; };
#define JITRIG_FAMILY(family)                                                                      \
  if (std::ranges::any_of(family::targets(), has_abi)) {                                           \
    return family::bind_process(abi);                                                              \
  }
#include "targets/registry.def"
#undef JITRIG_FAMILY
  return {};
}

std::vector<SharedRegister> share_registers(const EngineBinding& binding,
                                            std::initializer_list<std::string_view> left_out) {
  std::vector<SharedRegister> shared;
  for (const RemoteRegister& reg : binding.registers) {
    if (reg.unicorn_id && reg.name != binding.pc_name &&
        std::ranges::count(left_out, reg.name) == 0) {
      shared.push_back({.qemu_name = reg.name, .unicorn_id = *reg.unicorn_id});
    }
  }
  return shared;
}

} // namespace jitrig
