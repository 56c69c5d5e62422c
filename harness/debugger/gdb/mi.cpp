#include "harness/debugger/gdb/mi.hpp"

#include "harness/support/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace jitrig {
namespace {

/// Each method returns false at a syntax error.
class MiParser {
public:
  explicit MiParser(std::string_view line) : rest_(line) {}

  bool record(MiRecord& into) {
    into.token = parse_unsigned(take_while("0123456789"));
    if (rest_.empty()) {
      return false;
    }
    into.kind = take();
    if (std::string_view("~@&").find(into.kind) != std::string_view::npos) {
      return accept('"') && string(into.value.text) && rest_.empty();
    }
    if (std::string_view("^*+=").find(into.kind) == std::string_view::npos) {
      return false;
    }
    into.value.name = take_while(name_characters);
    while (accept(',')) {
      if (!item(into.value.items.emplace_back(), 0)) {
        return false;
      }
    }
    return !into.value.name.empty() && rest_.empty();
  }

private:
  static constexpr std::string_view name_characters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

  bool item(MiValue& into, unsigned depth) {
    into.name = take_while(name_characters);
    if (depth > max_mi_depth || (!into.name.empty() && !accept('='))) {
      return false;
    }
    if (accept('"')) {
      return string(into.text);
    }
    if (accept('{')) {
      return items(into, '}', depth);
    }
    return accept('[') && items(into, ']', depth);
  }

  bool items(MiValue& into, char close, unsigned depth) {
    if (accept(close)) {
      return true;
    }
    do {
      if (!item(into.items.emplace_back(), depth + 1)) {
        return false;
      }
    } while (accept(','));
    return accept(close);
  }

  bool string(std::string& into) {
    while (!rest_.empty()) {
      const char next = take();
      if (next == '"') {
        return true;
      }
      into += next == '\\' && !rest_.empty() ? escaped() : next;
    }
    return false;
  }

  char escaped() {
    if (const std::string_view digits = take_while("01234567", 3); !digits.empty()) {
      return static_cast<char>(*parse_unsigned(digits, 8));
    }
    const char letter = take();
    const std::size_t index = std::string_view("abefnrtv").find(letter);
    return index == std::string_view::npos ? letter : "\a\b\033\f\n\r\t\v"[index];
  }

  char take() {
    const char first = rest_.front();
    rest_.remove_prefix(1);
    return first;
  }

  bool accept(char wanted) { return rest_.starts_with(wanted) && take() == wanted; }

  std::string_view take_while(std::string_view allowed, std::size_t most = std::string_view::npos) {
    const std::string_view taken =
        rest_.substr(0, std::min(most, rest_.find_first_not_of(allowed)));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

} // namespace

const MiValue& MiValue::operator[](std::string_view item) const {
  static const MiValue empty;
  const auto found = std::ranges::find(items, item, &MiValue::name);
  return found == items.end() ? empty : *found;
}

std::optional<std::uint64_t> MiValue::number() const {
  return text.starts_with("0x") ? parse_unsigned(std::string_view(text).substr(2), 16)
                                : parse_unsigned(text);
}

std::optional<MiRecord> parse_mi_record(std::string_view line) {
  MiRecord record;
  if (!MiParser(line).record(record)) {
    return std::nullopt;
  }
  return record;
}

std::string mi_quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (character == '"' || character == '\\') {
      quoted += {'\\', character};
    } else if (byte < ' ' || byte > '~') {
      quoted += fmt::format("\\{:03o}", byte);
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

} // namespace jitrig
