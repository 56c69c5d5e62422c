#include "harness/unwind/unwinder.hpp"

namespace jitrig {

std::string describe(const UnwindStop& stop) {
  constexpr std::array names{"outermost frame",   "no rows",          "ignored table",
                             "unreadable memory", "unknown register", "malformed table",
                             "not known",         "depth limit"};
  const std::string name = names.at(static_cast<std::size_t>(stop.reason));
  return stop.detail.empty() ? name : name + ": " + stop.detail;
}

} // namespace jitrig
