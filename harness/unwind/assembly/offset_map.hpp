// Maps whose keys are offsets in one function. A library has millions of instructions, and a node
// of `std::map` for each would cost more than their analysis.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

namespace jitrig::assembly {

using Offset = std::uint32_t; ///< From the function's start.

/// For keys that come and go in any order. Its values never move.
template <typename Value> class OffsetMap {
public:
  /// Every key is at most `last`.
  explicit OffsetMap(Offset last) : places_(last + 1), present_(last / word_bits + 1) {}

  const Value* find(Offset key) const { return has(key) ? &values_[places_[key] - 1] : nullptr; }
  Value* find(Offset key) { return has(key) ? &values_[places_[key] - 1] : nullptr; }
  Value& put(Offset key, Value value) {
    present_[key / word_bits] |= bit(key);
    if (places_[key] != 0) {
      return values_[places_[key] - 1] = std::move(value);
    }
    places_[key] = static_cast<std::uint32_t>(values_.size() + 1);
    return values_.emplace_back(std::move(value));
  }
  void erase(Offset key) { present_[key / word_bits] &= ~bit(key); }

  /// The lowest key in `from` to `to`, both included.
  std::optional<Offset> first_in(Offset from, Offset to = ~Offset{0}) const {
    std::uint64_t wanted = ~(bit(from) - 1);
    for (Offset word = from / word_bits; word < present_.size() && word <= to / word_bits; ++word) {
      if (const std::uint64_t bits = present_[word] & wanted; bits != 0) {
        const Offset key = word * word_bits + static_cast<Offset>(std::countr_zero(bits));
        return key <= to ? std::optional(key) : std::nullopt;
      }
      wanted = ~std::uint64_t{0};
    }
    return std::nullopt;
  }

private:
  static constexpr Offset word_bits = 64;

  static std::uint64_t bit(Offset key) { return std::uint64_t{1} << (key % word_bits); }
  bool has(Offset key) const {
    return key < places_.size() && (present_[key / word_bits] & bit(key)) != 0;
  }

  std::vector<std::uint32_t> places_; ///< In `values_`, plus one.
  std::vector<std::uint64_t> present_;
  std::deque<Value> values_;
};

/// For keys that mostly come in ascending order, and stay.
template <typename Value> class OffsetList {
public:
  using Entry = std::pair<Offset, Value>;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::size_t size() const { return entries_.size(); }
  auto lower_bound(Offset key) const {
    return std::ranges::lower_bound(entries_, key, {}, &Entry::first);
  }
  auto find(Offset key) const {
    const auto found = lower_bound(key);
    return found != end() && found->first == key ? found : end();
  }
  /// Adds a value if there is none. It stays in place only until the next is added.
  Value& operator[](Offset key) {
    const auto found = entries_.empty() || entries_.back().first < key ? end() : lower_bound(key);
    if (found == end() || found->first != key) {
      return entries_.emplace(found, key, Value{})->second;
    }
    return entries_[static_cast<std::size_t>(found - begin())].second;
  }

private:
  std::vector<Entry> entries_;
};

} // namespace jitrig::assembly
