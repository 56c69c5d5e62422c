// The shell command that a report gives for getting a result again.
#pragma once

#include "harness/cli/command.hpp"

namespace jitrig {

/// The words that give `command` its present options: those in which it differs from `fresh`, a
/// new one of its kind. Left out are positional arguments, the options named in `omitted`, and
/// those that only say what to write or how. Call it before `run` changes any.
std::vector<std::string> given_options(Command& command, Command& fresh,
                                       const std::vector<std::string>& omitted = {});

/// Starts this program with `arguments`. Names that are not text come through a shell unchanged.
std::string pasteable_command(const std::vector<std::string>& arguments);
/// The same, after a change to the present folder.
std::string pasteable_command_here(const std::vector<std::string>& arguments);

} // namespace jitrig
