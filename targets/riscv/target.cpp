#include "targets/target.hpp"

namespace jitrig::riscv {

std::span<const Target> targets() { return {}; }

} // namespace jitrig::riscv
