#include "harness/object/section_index.hpp"

#include "harness/object/elf_image.hpp"

#include <elf.h>

#include <numeric>

namespace jitrig {

SectionIndex index_sections(const ElfImage& image) {
  const std::vector<ObjectSection>& sections = image.sections;
  SectionIndex index;
  index.by_name.resize(sections.size());
  std::iota(index.by_name.begin(), index.by_name.end(), 0);
  std::ranges::sort(index.by_name, {},
                    [&](std::uint32_t number) { return std::pair(sections[number].name, number); });

  std::vector<AddressRange> in_memory;
  std::vector<AddressRange> code;
  for (const ObjectSection& section : sections) {
    // Thread-local zeros take no room, so they overlap the next section.
    const bool takes_room =
        (section.is_allocated() || section.is_code()) && (section.flags & SHF_TLS) == 0;
    in_memory.push_back(takes_room ? section.range : AddressRange{});
    if (section.is_code()) {
      code.push_back(section.range);
      index.has_code_at_zero |= section.range.begin == 0;
    }
  }
  for (const ObjectSegment& segment : image.segments) {
    in_memory.push_back(segment.range);
    index.is_linked_program |= segment.executable && !segment.bytes.empty();
  }
  index.by_address = RangeIndex::preferring_first(in_memory);
  index.code = CoveredRanges(std::move(code));

  const auto numbers = std::ranges::find(sections, SHT_SYMTAB_SHNDX, &ObjectSection::type);
  if (numbers != sections.end() && sections.size() >= SHN_LORESERVE) {
    index.large_section_numbers = numbers->bytes;
  }
  return index;
}

} // namespace jitrig
