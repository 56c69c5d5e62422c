#pragma once

// Turns a finding's words into globs that match the same finding in a later run, and no other.

#include <string>

namespace jitrig {

/// Matches just this text.
std::string escape_glob(std::string_view text);
/// Whether a glob can match more than one text.
bool has_wildcard(std::string_view glob);

/// With a wildcard for each serial number, address and folder, which a JIT puts into its names.
std::string without_numbering(const std::string& glob);
/// With a wildcard for each address and offset, and without the counts that depend on the run.
std::string lasting_message(std::string message);

} // namespace jitrig
