#pragma once

// Names and messages come from other people's programs, and may hold any bytes.

#include <string>
#include <string_view>

namespace jitrig {

/// Writes each byte that is not part of valid UTF-8 as `\xNN`.
std::string valid_utf8(std::string_view text);
/// Also escapes whatever could steer a terminal or is illegal in XML, but keeps newlines and tabs.
std::string harmless_text(std::string_view text);
/// The same, on one line.
std::string harmless_line(std::string_view text);
/// `harmless_text` for XML or HTML, in an element or in a quoted attribute.
std::string markup_text(std::string_view text);

} // namespace jitrig
