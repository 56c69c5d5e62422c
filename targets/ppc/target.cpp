#include "targets/target.hpp"

namespace jitrig::ppc {

std::span<const Target> targets() { return {}; }

} // namespace jitrig::ppc
