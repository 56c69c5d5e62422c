#include "harness/scenario/document.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

namespace jitrig::scenario {

namespace {

constexpr std::size_t max_nesting = 64;
/// toml++ recurses once for each part of a dotted key, and sets no limit of its own.
constexpr std::ptrdiff_t max_dots_in_line = 256;
constexpr std::uint32_t excerpt_margin = 60;
constexpr std::uint32_t rest_of_line = 1U << 20U;

Span span_of(const toml::source_region& region) {
  const bool one_line = region.end.line == region.begin.line;
  return {std::max(region.begin.line, 1U), std::max(region.begin.column, 1U),
          !one_line                                 ? rest_of_line
          : region.end.column > region.begin.column ? region.end.column - region.begin.column
                                                    : 1};
}

Node convert(const Document& document, const toml::node& from, std::string key, Span key_span,
             std::size_t depth) {
  Node node{.key = std::move(key), .key_span = key_span, .span = span_of(from.source())};
  if (depth > max_nesting) {
    document.fail(node.span,
                  fmt::format("this is nested deeper than the limit of {}", max_nesting));
  }
  if (const toml::table* table = from.as_table()) {
    node.kind = Node::Kind::table;
    for (const auto& [name, value] : *table) {
      node.children.push_back(
          convert(document, value, std::string(name.str()), span_of(name.source()), depth + 1));
    }
    std::ranges::sort(node.children, {}, [](const Node& child) {
      return std::pair(child.key_span.line, child.key_span.column);
    });
  } else if (const toml::array* array = from.as_array()) {
    node.kind = Node::Kind::array;
    for (const toml::node& element : *array) {
      node.children.push_back(convert(document, element, node.key, key_span, depth + 1));
    }
  } else if (const auto* text = from.as_string()) {
    node.kind = Node::Kind::text;
    node.text = text->get();
  } else if (const auto* integer = from.as_integer()) {
    node.kind = Node::Kind::integer;
    node.integer = integer->get();
  } else if (const auto* boolean = from.as_boolean()) {
    node.kind = Node::Kind::boolean;
    node.integer = boolean->get() ? 1 : 0;
  }
  return node;
}

/// Two lines: the part of `line` around `span`, and carets below it.
std::pair<std::string, std::string> underline(std::string_view line, Span span) {
  const std::uint32_t first = span.column > excerpt_margin ? span.column - excerpt_margin : 1;
  std::string shown;
  std::string carets;
  std::uint32_t column = 0;
  for (const char byte : line) {
    const bool continues_character = (static_cast<unsigned char>(byte) & 0xc0U) == 0x80;
    column += continues_character ? 0 : 1;
    if (column < first || column > span.column + excerpt_margin) {
      continue;
    }
    shown += static_cast<unsigned char>(byte) < ' ' || byte == '\x7f' ? ' ' : byte;
    if (!continues_character && column < span.column + span.length) {
      carets += column < span.column ? ' ' : '^';
    }
  }
  return {shown, carets.ends_with('^') ? carets : carets + '^'};
}

} // namespace

Document::Document(std::string_view text, std::string name) : name_(std::move(name)) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) {
    text.remove_prefix(byte_order_mark.size());
  }
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    throw Error(fmt::format("{}: this is UTF-16 or binary; save it as UTF-8", printable(name_)));
  }
  lines_ = split(text, '\n');
  refuse_deep_keys();
  try {
    root_ = convert(*this, toml::parse(text), "", {}, 0);
  } catch (const toml::parse_error& error) {
    fail(span_of(error.source()), error.description());
  }
}

void Document::refuse_deep_keys() const {
  for (std::size_t i = 0; i < lines_.size(); ++i) {
    if (std::ranges::count(lines_[i], '.') > max_dots_in_line) {
      fail({.line = static_cast<std::uint32_t>(i + 1)},
           fmt::format("this line has more dots than the limit of {}", max_dots_in_line));
    }
  }
}

std::string Document::place(Span span) const {
  return fmt::format("{}:{}:{}", name_, span.line, span.column);
}

void Document::fail(Span span, std::string_view message) const {
  const auto [shown, carets] =
      underline(span.line <= lines_.size() ? lines_[span.line - 1] : "", span);
  const std::string number = std::to_string(span.line);
  throw Error(fmt::format("{}: {}\n {} | {}\n {} | {}", printable(place(span)), printable(message),
                          number, shown, std::string(number.size(), ' '), carets));
}

} // namespace jitrig::scenario
