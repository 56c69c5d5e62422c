#include "targets/process_binding.hpp"

namespace jitrig::s390x {

// Unicorn gives every program interruption one number. It does not stand in for QEMU, because it
// offers no way to the floating-point control register or the vector registers.
ProcessBinding bind_process(const Abi& /*abi*/) { return {}; }

} // namespace jitrig::s390x
