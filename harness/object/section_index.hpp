#pragma once

#include "harness/object/covered_ranges.hpp"
#include "harness/object/range_index.hpp"

namespace jitrig {

struct ElfImage;

/// What would otherwise take a pass over an object's sections. There may be one for each function.
struct SectionIndex {
  std::vector<std::uint32_t> by_name{}; ///< Section numbers, ascending where names are equal.
  RangeIndex by_address{};              ///< Its items are the sections, and then the segments.
  CoveredRanges code{};
  ByteView large_section_numbers{}; ///< SHT_SYMTAB_SHNDX
  bool is_linked_program = false;
  bool has_code_at_zero = false;
};

SectionIndex index_sections(const ElfImage& image);

} // namespace jitrig
