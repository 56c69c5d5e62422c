#pragma once

// Turns a finding's words into globs that match the same finding in a later run, and no other.

#include "harness/report/result.hpp"

namespace jitrig {

/// With a wildcard for each serial number, address and folder, which a JIT puts into its names.
std::string without_numbering(const std::string& glob);
/// With a wildcard for each address and offset, and without the counts that depend on the run.
std::string lasting_message(std::string message);
/// A glob for a file's name, with a wildcard for a library's version.
std::string without_version(const std::string& name);
/// Those that tell its fault from others. Which of them a broken frame chain gets wrong is chance.
std::vector<std::string> lasting_registers(const Finding& finding);

} // namespace jitrig
