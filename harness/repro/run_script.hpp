#pragma once

#include "harness/debugger/probe.hpp"

#include <string>
#include <vector>

namespace jitrig::repro {

constexpr int bug_shows_status = 1;
/// What `git bisect run` takes to mean "cannot tell".
constexpr int cannot_run_status = 125;

/// The text of a bundle's run.sh.
std::string write_run_script(const std::string& qemu, std::vector<std::string> arguments,
                             DebuggerKind debugger);
bool is_run_script(std::string_view text);

} // namespace jitrig::repro
