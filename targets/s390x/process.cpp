#include "targets/process_binding.hpp"

namespace jitrig::s390x {

// Unicorn gives every program interruption one number.
ProcessBinding bind_process(const Abi& /*abi*/) { return {}; }

} // namespace jitrig::s390x
