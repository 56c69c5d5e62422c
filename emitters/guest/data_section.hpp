#pragma once

#include "targets/abi.hpp"

#include <functional>

namespace jitrig::guest {

/// The guest's initialised data. Code needs a table's address before the addresses that go in the
/// table are known, so a word may be filled in later.
class DataSection {
public:
  using Later = std::function<std::uint64_t()>;

  DataSection(const Abi& abi, Address base) : abi_(abi), base_(base) {}

  /// Aligns, and returns the address of whatever is added next.
  Address begin_table();
  Address add(ByteView bytes);
  void add_word(std::uint64_t value);
  void add_word(Later value);
  void add_number(std::uint64_t value, std::size_t size);
  void fill_later(Address address, std::size_t size, Later value);

  Address base() const { return base_; }
  Address here() const { return base_ + bytes_.size(); }
  /// Fills in the late words.
  Bytes finish();

private:
  struct Gap {
    std::size_t offset = 0;
    std::size_t size = 0;
    Later value{};
  };

  const Abi& abi_;
  Address base_;
  Bytes bytes_;
  std::vector<Gap> gaps_;
};

} // namespace jitrig::guest
