#pragma once

// Typed access to a document, as it stands for one target and one variant. Whatever has the wrong
// type, range or name throws `Error` with its place.

#include "harness/scenario/document.hpp"
#include "targets/target.hpp"

#include <map>

namespace jitrig::scenario {

using Names = std::vector<std::string>;

struct Selection {
  const Document& document;
  const Target* target = nullptr; ///< Null while the file's targets are still to be read.
  std::string variant{};
  Names variants{};
};

/// Decimal or hex, perhaps negative.
std::optional<std::uint64_t> parse_word(std::string_view text);

class Table;

class Value {
public:
  Value(const Selection& selection, const Node& node) : selection_(&selection), node_(&node) {}

  const Selection& selection() const { return *selection_; }
  const Abi& abi() const { return selection_->target->abi; }
  const std::string& key() const { return node_->key; }
  bool is(Node::Kind kind) const { return node_->kind == kind; }
  std::string place() const { return selection_->document.place(node_->span); }

  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void fail_at_key(std::string_view message) const;
  /// Says that `word` is an unknown `what`, and which of `candidates` is nearest.
  [[noreturn]] void fail_unknown(std::string_view what, std::string_view word,
                                 const Names& candidates) const;

  std::string text() const;
  /// Text that is not empty and has no NUL.
  std::string name() const;
  Names names() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t lowest, std::int64_t highest) const;
  template <typename Integer> Integer number(Integer lowest, Integer highest) const {
    return static_cast<Integer>(integer(lowest, highest));
  }
  /// Any 64 bits, signed or not.
  std::uint64_t word() const;
  /// Hex digits, which white space may separate.
  Bytes bytes() const;
  /// The index of the word, whatever its letter case, and with `-` or `_`.
  std::size_t choice(const Names& words) const;
  /// `words` spell the enumerators, in order.
  template <typename Enum> Enum choice(const Names& words) const {
    return static_cast<Enum>(choice(words));
  }
  const Target& target() const;
  /// A name, or a DWARF number.
  DwarfRegister dwarf_register() const;
  DwarfRegister dwarf_register(std::string_view spelling) const;

  /// An array's elements; anything else stands for a list of itself alone.
  std::vector<Value> elements() const;
  /// The members of a table whose keys are the user's own.
  std::vector<Value> members() const;
  /// Whether the key, such as "arm,thumb", names the selected target.
  bool key_selects_target() const;

  /// Refuses other keys, and applies `on` and `variant`.
  Table table(const Names& keys) const;
  /// The same, but nothing when its `targets`, `except` or `variants` leave it out.
  std::optional<Table> selected_table(Names keys) const;
  /// The elements that are selected.
  std::vector<Table> tables(const Names& keys) const;

private:
  void expect(Node::Kind kind, std::string_view described) const;
  const Target& named_target(std::string_view spelling, bool in_key) const;
  bool names_variant(std::string_view variant, bool in_key) const;
  void merge_into(Table& table, const Names& keys, bool applies) const;

  const Selection* selection_;
  const Node* node_;
};

class Table {
public:
  explicit Table(const Value& self) : self_(self) {}

  const Value& self() const { return self_; }
  std::optional<Value> operator[](std::string_view key) const;
  Value require(std::string_view key) const;
  bool flag(std::string_view key) const;
  /// The one of `keys` that is present. Fails when there are several.
  std::optional<Value> one_of(const Names& keys) const;
  Value require_one_of(const Names& keys) const;
  /// Fails with `why` at the first of `keys` that is present.
  void forbid(const Names& keys, std::string_view why) const;
  /// Whether `targets` and `except` let the target in.
  bool admits(const Target& target) const;

private:
  friend class Value;

  Value self_;
  std::map<std::string, Value, std::less<>> values_;
};

} // namespace jitrig::scenario
