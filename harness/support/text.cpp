#include "harness/support/text.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cxxabi.h>
#include <memory>
#include <numeric>
#include <utility>

namespace jitrig {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    fields.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  fields.push_back(text);
  return fields;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    text.append(i == 0 ? "" : separator).append(parts[i]);
  }
  return text;
}

std::string join_as_prose(const std::vector<std::string>& parts) {
  if (parts.size() < 2) {
    return join(parts, "");
  }
  return join({parts.begin(), parts.end() - 1}, ", ") + " and " + parts.back();
}

std::string join_first(std::vector<std::string> parts, std::size_t shown) {
  if (const std::size_t count = parts.size(); count > shown + 1) {
    parts.resize(shown);
    parts.push_back(fmt::format("{} more", count - shown));
  }
  return join_as_prose(parts);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return lower;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string to_hex(ByteView bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(bytes.size() * 2);
  for (const std::uint8_t byte : bytes) {
    text += digits[byte >> 4U];
    text += digits[byte & 15U];
  }
  return text;
}

std::optional<Bytes> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) {
    return std::nullopt;
  }
  Bytes bytes(text.size() / 2);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = parse_unsigned(text.substr(2 * i, 2), 16);
    if (!byte) {
      return std::nullopt;
    }
    bytes[i] = static_cast<std::uint8_t>(*byte);
  }
  return bytes;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
  std::uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

std::string shell_quote(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./,:+@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return quoted + '\'';
}

std::string shell_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), shell_quote);
  return join(quoted, " ");
}

std::string printable(std::string_view text) {
  if (std::ranges::none_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; })) {
    return std::string(text);
  }
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    escaped += std::iscntrl(byte) != 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
  }
  return escaped;
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return text ? text.get() : name;
}

bool matches_glob(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

constexpr std::string_view glob_specials = "*?[\\";

std::string escape_glob(std::string_view text) {
  std::string glob;
  for (const char letter : text) {
    glob += glob_specials.find(letter) != std::string_view::npos ? "\\" : "";
    glob += letter;
  }
  return glob;
}

bool has_wildcard(std::string_view glob) {
  std::size_t at = glob.find_first_of(glob_specials);
  while (at != std::string_view::npos && glob[at] == '\\') {
    at = glob.find_first_of(glob_specials, at + 2);
  }
  return at != std::string_view::npos;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t replace = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replace, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  const auto best = std::ranges::min_element(
      candidates, {}, [&](const std::string& candidate) { return edit_distance(word, candidate); });
  return best == candidates.end() ? "" : *best;
}

} // namespace jitrig
