#include "harness/scenario/reader.hpp"

#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace jitrig::scenario {

namespace {

/// Up to this many candidates are listed in full.
constexpr std::size_t short_list = 6;

std::string unknown_message(std::string_view what, std::string_view word, const Names& candidates) {
  if (candidates.empty()) {
    return fmt::format("unknown {} '{}'; there are none", what, word);
  }
  const std::string all = candidates.size() > 1 && candidates.size() <= short_list
                              ? fmt::format(" (of {})", join_as_prose(candidates))
                              : "";
  return fmt::format("unknown {} '{}'; the nearest is '{}'{}", what, word,
                     nearest(word, candidates), all);
}

std::string plain_word(std::string_view word) {
  std::string plain = to_lower(trim(word));
  std::ranges::replace(plain, '_', '-');
  return plain;
}

} // namespace

std::optional<std::uint64_t> parse_word(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string digits = to_lower(text.substr(negative ? 1 : 0));
  const std::optional<std::uint64_t> magnitude =
      digits.starts_with("0x") ? parse_unsigned(digits.substr(2), 16) : parse_unsigned(digits);
  return magnitude && negative ? std::optional(0 - *magnitude) : magnitude;
}

void Value::fail(std::string_view message) const {
  selection_->document.fail(node_->span, message);
}

void Value::fail_at_key(std::string_view message) const {
  selection_->document.fail(node_->key_span, message);
}

void Value::fail_unknown(std::string_view what, std::string_view word,
                         const Names& candidates) const {
  fail(unknown_message(what, word, candidates));
}

void Value::expect(Node::Kind kind, std::string_view described) const {
  if (!is(kind)) {
    fail(fmt::format("'{}' must be {}", key(), described));
  }
}

std::string Value::text() const {
  expect(Node::Kind::text, "a string");
  return node_->text;
}

std::string Value::name() const {
  std::string found = text();
  if (found.empty() || found.find('\0') != std::string::npos) {
    fail(fmt::format("'{}' can neither be empty nor hold a NUL", key()));
  }
  return found;
}

Names Value::names() const {
  Names all;
  for (const Value& element : elements()) {
    all.push_back(element.name());
  }
  return all;
}

bool Value::boolean() const {
  expect(Node::Kind::boolean, "true or false");
  return node_->integer != 0;
}

std::uint64_t Value::word() const {
  if (is(Node::Kind::text)) {
    if (const std::optional<std::uint64_t> value = parse_word(trim(node_->text))) {
      return *value;
    }
  }
  expect(Node::Kind::integer, "a whole number of at most 64 bits");
  return static_cast<std::uint64_t>(node_->integer);
}

std::int64_t Value::integer(std::int64_t lowest, std::int64_t highest) const {
  const auto value = static_cast<std::int64_t>(word());
  if (value < lowest || value > highest) {
    fail(fmt::format("'{}' must be from {} to {}", key(), lowest, highest));
  }
  return value;
}

Bytes Value::bytes() const {
  std::string digits = text();
  std::erase_if(digits, [](unsigned char each) { return std::isspace(each) != 0; });
  const std::optional<Bytes> found = from_hex(digits);
  if (!found) {
    fail(fmt::format("'{}' must be pairs of hex digits, such as \"48 89 e5\"", key()));
  }
  return *found;
}

std::size_t Value::choice(const Names& words) const {
  const auto found = std::ranges::find(words, plain_word(text()), plain_word);
  if (found == words.end()) {
    fail_unknown("value", text(), words);
  }
  return static_cast<std::size_t>(found - words.begin());
}

const Target& Value::named_target(std::string_view spelling, bool in_key) const {
  const Target* found = find_target(trim(spelling));
  if (found == nullptr) {
    Names known;
    for (const Target* each : all_targets()) {
      known.push_back(each->abi.name);
    }
    selection_->document.fail(in_key ? node_->key_span : node_->span,
                              unknown_message("target", spelling, known));
  }
  return *found;
}

const Target& Value::target() const { return named_target(text(), false); }

bool Value::key_selects_target() const {
  bool selects = false;
  for (const std::string_view spelling : split(key(), ',')) {
    selects |= &named_target(spelling, true) == selection_->target;
  }
  return selects;
}

bool Value::names_variant(std::string_view variant, bool in_key) const {
  const Names& variants = selection_->variants;
  if (std::ranges::find(variants, plain_word(variant), plain_word) == variants.end()) {
    selection_->document.fail(in_key ? node_->key_span : node_->span,
                              unknown_message("variant", variant, variants));
  }
  return plain_word(variant) == plain_word(selection_->variant);
}

DwarfRegister Value::dwarf_register() const {
  return is(Node::Kind::integer) ? number<DwarfRegister>(0, UINT32_MAX) : dwarf_register(text());
}

DwarfRegister Value::dwarf_register(std::string_view spelling) const {
  const std::optional<std::uint64_t> numbered = parse_unsigned(spelling);
  if (numbered && *numbered <= UINT32_MAX) {
    return static_cast<DwarfRegister>(*numbered);
  }
  if (const std::optional<DwarfRegister> found = abi().find_register(trim(spelling))) {
    return *found;
  }
  if (to_lower(spelling) == abi().register_name(abi().return_column) ||
      to_lower(spelling) == "ra") {
    return abi().return_column;
  }
  Names known;
  for (const Register& each : abi().registers) {
    known.push_back(each.name);
  }
  fail_unknown(abi().name + " register", spelling, known);
}

std::vector<Value> Value::elements() const {
  if (!is(Node::Kind::array)) {
    return {*this};
  }
  std::vector<Value> all;
  for (const Node& child : node_->children) {
    all.emplace_back(*selection_, child);
  }
  return all;
}

std::vector<Value> Value::members() const {
  expect(Node::Kind::table, "a table");
  std::vector<Value> all;
  for (const Node& child : node_->children) {
    all.emplace_back(*selection_, child);
  }
  return all;
}

void Value::merge_into(Table& table, const Names& keys, bool applies) const {
  std::vector<Value> overlays;
  for (const Value& member : members()) {
    if (member.key() == "on" || member.key() == "variant") {
      overlays.push_back(member);
    } else if (std::ranges::find(keys, member.key()) == keys.end()) {
      Names candidates = keys;
      candidates.insert(candidates.end(), {"on", "variant"});
      member.fail_at_key(fmt::format("unknown key '{}'; the nearest is '{}'", member.key(),
                                     nearest(to_lower(member.key()), candidates)));
    } else if (applies) {
      table.values_.insert_or_assign(member.key(), member);
    }
  }
  for (const Value& group : overlays) {
    if (group.key() == "variant" && !group.is(Node::Kind::table)) {
      group.fail_at_key("'variant' holds a table for each variant; a list of them is 'variants'");
    }
    for (const Value& overlay : group.members()) {
      const bool selected = group.key() == "on" ? overlay.key_selects_target()
                                                : overlay.names_variant(overlay.key(), true);
      overlay.merge_into(table, keys, applies && selected);
    }
  }
}

Table Value::table(const Names& keys) const {
  Table merged(*this);
  merge_into(merged, keys, true);
  return merged;
}

std::optional<Table> Value::selected_table(Names keys) const {
  keys.insert(keys.end(), {"targets", "except", "variants"});
  Table merged = table(keys);
  bool in_variant = true;
  if (const std::optional<Value> variants = merged["variants"]) {
    in_variant = false;
    for (const Value& variant : variants->elements()) {
      in_variant |= variant.names_variant(variant.text(), false);
    }
  }
  return merged.admits(*selection_->target) && in_variant ? std::optional(std::move(merged))
                                                          : std::nullopt;
}

std::vector<Table> Value::tables(const Names& keys) const {
  std::vector<Table> selected;
  for (const Value& element : elements()) {
    if (std::optional<Table> each = element.selected_table(keys)) {
      selected.push_back(std::move(*each));
    }
  }
  return selected;
}

std::optional<Value> Table::operator[](std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

Value Table::require(std::string_view key) const {
  const std::optional<Value> found = (*this)[key];
  if (!found) {
    self_.fail(fmt::format("this needs the key '{}'", key));
  }
  return *found;
}

bool Table::flag(std::string_view key) const {
  const std::optional<Value> found = (*this)[key];
  return found && found->boolean();
}

std::optional<Value> Table::one_of(const Names& keys) const {
  std::optional<Value> found;
  for (const std::string& key : keys) {
    if (const std::optional<Value> each = (*this)[key]) {
      if (found) {
        each->fail_at_key(fmt::format("'{}' and '{}' exclude each other", found->key(), key));
      }
      found = each;
    }
  }
  return found;
}

Value Table::require_one_of(const Names& keys) const {
  const std::optional<Value> found = one_of(keys);
  if (!found) {
    self_.fail(fmt::format("this needs one of the keys {}", join(keys, ", ")));
  }
  return *found;
}

void Table::forbid(const Names& keys, std::string_view why) const {
  for (const std::string& key : keys) {
    if (const std::optional<Value> found = (*this)[key]) {
      found->fail_at_key(fmt::format("'{}' {}", key, why));
    }
  }
}

bool Table::admits(const Target& target) const {
  const auto lists = [&](std::string_view key, bool otherwise) {
    const std::optional<Value> list = (*this)[key];
    if (!list) {
      return otherwise;
    }
    bool listed = false;
    for (const Value& each : list->elements()) {
      listed |= &each.target() == &target;
    }
    return listed;
  };
  const bool excepted = lists("except", false);
  return lists("targets", true) && !excepted;
}

} // namespace jitrig::scenario
