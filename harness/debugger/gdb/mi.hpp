#pragma once

// The syntax of GDB's machine interface.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitrig {

/// A string, a tuple or a list. The items of a list may have names too.
struct MiValue {
  std::string name{};
  std::string text{};
  std::vector<MiValue> items{};

  /// The first item of that name, or an empty value.
  const MiValue& operator[](std::string_view item) const;
  /// Decimal, or hexadecimal after "0x".
  std::optional<std::uint64_t> number() const;
};

struct MiRecord {
  /// '^' a result; '*', '+' and '=' notices; '~', '@' and '&' text.
  char kind = 0;
  std::optional<std::uint64_t> token{};
  /// Named by the record's class, such as "done". A text record has only `text`.
  MiValue value{};
};

constexpr unsigned max_mi_depth = 64;

/// Nothing for the prompt, and for any other line that is not a well-formed record.
std::optional<MiRecord> parse_mi_record(std::string_view line);
/// One argument of a command, whatever bytes it holds.
std::string mi_quote(std::string_view text);

} // namespace jitrig
