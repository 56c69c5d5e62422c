#pragma once

#include "harness/object/debug_sections.hpp"
#include "harness/object/parameters.hpp"

namespace jitrig {

/// Reads only the units that it is asked about.
class ParameterReader {
public:
  explicit ParameterReader(const ElfImage& image);

  /// Null where there is nothing to follow.
  std::unique_ptr<Parameters> read(Address start);

private:
  struct Unit {
    Dwarf_Die root{};
    std::optional<std::map<Address, Dwarf_Die>> functions{}; ///< By their entry.
  };
  struct UnitCode {
    Address end = 0;
    std::size_t unit = 0;
  };

  void index_functions(Unit& unit, Dwarf_Die parent, int depth) const;
  std::vector<Address> statements_of(Dwarf_Die root, AddressRange code) const;

  const ElfImage& image_;
  DebugSections sections_;
  std::vector<Unit> units_;
  std::map<Address, UnitCode> by_start_;
};

} // namespace jitrig
