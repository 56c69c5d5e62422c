#include "harness/report/escape.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace jitrig {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t size = 0; ///< Zero when the bytes are not UTF-8.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) {
    return {lead, 1};
  }
  if (size == 1 || size > 4 || size > text.size()) {
    return {};
  }
  char32_t code = lead & (0x7fU >> size);
  for (const char letter : text.substr(1, size - 1)) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte & 0xc0U) != 0x80) {
      return {};
    }
    code = (code << 6U) | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < smallest.at(size) || code > 0x10ffff || is_surrogate ? Character{}
                                                                     : Character{code, size};
}

bool is_harmful(char32_t code) {
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool turns_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || turns_text || code == 0xfffe || code == 0xffff;
}

template <typename Predicate> std::string escape_unless(std::string_view text, Predicate keeps) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.size != 0 && keeps(character.code)) {
      escaped += text.substr(0, character.size);
      text.remove_prefix(character.size);
    } else {
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return escaped;
}

} // namespace

std::string valid_utf8(std::string_view text) {
  return escape_unless(text, [](char32_t) { return true; });
}

std::string harmless_text(std::string_view text) {
  return escape_unless(
      text, [](char32_t code) { return code == '\n' || code == '\t' || !is_harmful(code); });
}

std::string harmless_line(std::string_view text) {
  return escape_unless(text, [](char32_t code) { return !is_harmful(code); });
}

std::string markup_text(std::string_view text) {
  std::string escaped;
  for (const char letter : harmless_text(text)) {
    switch (letter) {
    case '&':
      escaped += "&amp;";
      break;
    case '<':
      escaped += "&lt;";
      break;
    case '>':
      escaped += "&gt;";
      break;
    case '"':
      escaped += "&quot;";
      break;
    case '\'':
      escaped += "&#39;";
      break;
    default:
      escaped += letter;
    }
  }
  return escaped;
}

} // namespace jitrig
