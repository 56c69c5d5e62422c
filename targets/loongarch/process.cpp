#include "targets/process_binding.hpp"

namespace jitrig::loongarch {

ProcessBinding bind_process(const Abi& /*abi*/) { return {}; }

} // namespace jitrig::loongarch
