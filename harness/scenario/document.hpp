#pragma once

// A TOML file as a tree that remembers where everything was written.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace jitrig::scenario {

/// Lines and columns count characters, from 1.
struct Span {
  std::uint32_t line = 1;
  std::uint32_t column = 1;
  std::uint32_t length = 1; ///< May run past the end of the line.
};

struct Node {
  enum class Kind : std::uint8_t { table, array, text, integer, boolean, other };

  Kind kind = Kind::other;
  std::string key{}; ///< An array's elements have the array's.
  Span key_span{};
  Span span{};
  std::string text{};
  std::int64_t integer = 0;     ///< Or the boolean.
  std::vector<Node> children{}; ///< In the file's order.
};

class Document {
public:
  /// `text` must outlive the document. Throws `Error` for what is not TOML.
  Document(std::string_view text, std::string name);

  const Node& root() const { return root_; }
  /// "file:line:column"
  std::string place(Span span) const;
  /// Throws `Error` with the place, the message and the underlined line.
  [[noreturn]] void fail(Span span, std::string_view message) const;

private:
  void refuse_deep_keys() const;

  std::string name_;
  std::vector<std::string_view> lines_;
  Node root_;
};

} // namespace jitrig::scenario
