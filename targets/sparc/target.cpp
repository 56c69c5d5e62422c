#include "targets/target.hpp"

namespace jitrig::sparc {

std::span<const Target> targets() { return {}; }

} // namespace jitrig::sparc
