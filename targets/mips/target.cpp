#include "targets/target.hpp"

namespace jitrig::mips {

std::span<const Target> targets() { return {}; }

} // namespace jitrig::mips
