#pragma once

#include "targets/bytes.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace jitrig {

/// Keeps empty fields.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// "a", "a and b", "a, b and c".
std::string join_as_prose(const std::vector<std::string>& parts);
/// The same, for at most `shown` of many: "a, b and 7 more".
std::string join_first(std::vector<std::string> parts, std::size_t shown = 5);

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
/// "1 byte", "2 bytes".
std::string counted(std::uint64_t count, std::string_view noun);

std::string to_hex(ByteView bytes);
/// Nothing unless `text` is pairs of hex digits.
std::optional<Bytes> from_hex(std::string_view text);
/// Nothing unless all of `text` is a number that fits.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);

/// One word for a POSIX shell, quoted where it needs to be.
std::string shell_quote(std::string_view word);
std::string shell_command(const std::vector<std::string>& words);
/// With control characters escaped, so that a name cannot steer the terminal.
std::string printable(std::string_view text);

/// A C++ name as its source spells it. Any other comes back as it is.
std::string demangled(const std::string& name);
bool matches_glob(const std::string& pattern, const std::string& text);
/// A glob that matches just this text.
std::string escape_glob(std::string_view text);
/// Whether a glob can match more than one text.
bool has_wildcard(std::string_view glob);
std::size_t edit_distance(std::string_view from, std::string_view to);
/// The candidate with the smallest edit distance from `word`; empty when there are none.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

} // namespace jitrig
