#include "targets/target.hpp"

namespace jitrig::s390x {

std::span<const Target> targets() { return {}; }

} // namespace jitrig::s390x
