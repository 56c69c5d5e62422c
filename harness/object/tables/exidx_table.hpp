#pragma once

// The index of ARM's exception-handling ABI, .ARM.exidx, and its overflow in .ARM.extab.
// https://github.com/ARM-software/abi-aa/blob/main/ehabi32/ehabi32.rst

#include "harness/object/object_file.hpp"
#include "harness/object/range_index.hpp"

namespace jitrig {

struct ExidxEntry {
  AddressRange range{}; ///< Up to the next entry, or the end of the code.
  Address place = 0;    ///< Of the entry itself.
  std::uint32_t word = 0;

  /// Linkers also mark code that came with no table in this way.
  bool cannot_unwind() const { return word == 1; }
};

class ExidxTable {
public:
  /// Empty for a target without such tables.
  explicit ExidxTable(const ObjectFile& object);

  /// Ascending.
  const std::vector<ExidxEntry>& entries() const { return entries_; }
  const ExidxEntry* find(Address address) const;
  const std::vector<std::string>& problems() const { return problems_; }

private:
  void read_section(const ObjectFile& object, const ObjectSection& section);

  std::vector<ExidxEntry> entries_;
  std::vector<std::string> problems_;
};

/// The unwinding instructions of an entry that has some. Throws `MalformedData`.
Bytes read_exidx_instructions(const ObjectFile& object, const ExidxEntry& entry);

/// Where the data for a personality routine of the language's own starts. Throws `MalformedData`.
std::optional<Address> find_exidx_data(const ObjectFile& object, const ExidxEntry& entry);

} // namespace jitrig
