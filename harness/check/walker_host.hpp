#pragma once

#include "harness/check/check.hpp"
#include "harness/debugger/probe.hpp"

namespace jitrig {

struct WalkerOptions {
  std::string function{};
  std::string debugged_walk{}; ///< A glob for FUNCTION+OFFSET; empty for none.
  DebuggerPrograms debuggers{};
  std::vector<std::string> gdb_commands{};
};

/// jitrig's side of `--walker`. The walks themselves are made in the plugin.
std::unique_ptr<CheckExtension> make_walker_host(WalkerOptions options);

} // namespace jitrig
