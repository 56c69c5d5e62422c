#pragma once

#include "harness/object/object_file.hpp"
#include "harness/object/range_index.hpp"

namespace jitrig {

struct CompileUnit {
  std::string source{};
  std::string producer{}; ///< DW_AT_producer
  bool is_assembly = false;
};

/// Which unit of .debug_info each piece of code came from. Empty where that cannot be read.
class CompileUnits {
public:
  /// `path` is the object's, by which a separate debug file is found.
  CompileUnits(const ObjectFile& object, const std::filesystem::path& path);

  const CompileUnit* find(Address address) const;

private:
  std::vector<CompileUnit> units_;
  std::vector<std::size_t> unit_of_range_;
  RangeIndex index_;
};

} // namespace jitrig
