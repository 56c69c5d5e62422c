#include "harness/object/debug_sections.hpp"

#include <dwarf.h>

#include <algorithm>

namespace jitrig {
namespace {

bool needs_copy(const ElfImage& image) {
  return std::ranges::any_of(image.sections, [&](const ObjectSection& section) {
    return is_relocation_table(image, section) || section.is_compressed() ||
           section.name == ".debug_frame";
  });
}

AddressRange placed_range(const ElfImage& image, Dwarf_Addr begin, Dwarf_Addr end) {
  return {image.abi->without_mode(begin) + image.bias, image.abi->without_mode(end) + image.bias};
}

} // namespace

bool has_debug_section(const ElfImage& image, const std::string& name) {
  const ObjectSection* plain = image.find_section('.' + name);
  return (plain != nullptr && (name != "debug_line" || !plain->bytes.empty())) ||
         image.find_section(".z" + name) != nullptr;
}

DebugSections::DebugSections(const ElfImage& image)
    : copy_(needs_copy(image) ? expanded_copy(image) : Bytes{}),
      elf_(copy_.empty() ? image.file : ByteView(copy_)) {
  std::map<std::size_t, std::span<std::uint8_t>> by_index;
  for (std::size_t index = 0; index < image.own_sections; ++index) {
    const std::string_view name = image.sections[index].name;
    const std::string plain =
        name.starts_with(".z") ? '.' + std::string(name.substr(2)) : std::string(name);
    const Elf_Data* data = plain.starts_with(".debug_") && !bytes_.contains(plain)
                               ? elf_getdata(elf_getscn(elf_.get(), index), nullptr)
                               : nullptr;
    if (data != nullptr && data->d_buf != nullptr) {
      bytes_[plain] = by_index[index] = {static_cast<std::uint8_t*>(data->d_buf), data->d_size};
    }
  }

  for (const ObjectSection& table : image.sections) {
    if (is_relocation_table(image, table) && by_index.contains(table.info)) {
      relocate(image, table, by_index[table.info],
               image.sections[table.info].name == ".debug_line" ? line_problems_ : other_problems_);
    }
  }
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
}

std::vector<Dwarf_Die> DebugSections::units() const {
  std::vector<Dwarf_Die> roots;
  Dwarf_Die root;
  for (Dwarf_CU* unit = nullptr;
       dwarf_ && is_wholly_relocated() &&
       dwarf_get_units(dwarf(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    if (root.addr != nullptr) {
      roots.push_back(root);
    }
  }
  return roots;
}

std::vector<AddressRange> ranges_of_entry(const ElfImage& image, Dwarf_Die entry) {
  std::vector<AddressRange> ranges;
  Dwarf_Addr base = 0, begin = 0, end = 0;
  for (std::ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &begin, &end)) > 0;) {
    if (begin < end && end != ~Dwarf_Addr{0}) {
      ranges.push_back(placed_range(image, begin, end));
    }
  }
  return ranges;
}

unsigned readable_form(Dwarf_Attribute location) {
  Dwarf_Half version = 0;
  std::uint8_t offset_size = 0;
  dwarf_cu_info(location.cu, &version, nullptr, nullptr, nullptr, nullptr, nullptr, &offset_size);
  Dwarf_Block block{};
  const bool has_leb_length = location.form == DW_FORM_block ||
                              (location.form == DW_FORM_block1 &&
                               dwarf_formblock(&location, &block) == 0 && block.length < 0x80);
  const bool is_offset = location.form == (offset_size == 4 ? DW_FORM_data4 : DW_FORM_data8);
  return version < 4      ? location.form
         : has_leb_length ? unsigned{DW_FORM_exprloc}
         : is_offset      ? unsigned{DW_FORM_sec_offset}
                          : location.form;
}

std::vector<LocationPart> location_parts(const ElfImage& image, Dwarf_Die entry,
                                         unsigned attribute) {
  std::vector<LocationPart> parts;
  Dwarf_Attribute location;
  if (dwarf_attr(&entry, attribute, &location) == nullptr) {
    return parts;
  }
  location.form = readable_form(location);
  Dwarf_Addr base = 0, begin = 0, end = 0;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  for (std::ptrdiff_t next = 0; (next = dwarf_getlocations(&location, next, &base, &begin, &end,
                                                           &operations, &count)) > 0;) {
    if (end == ~Dwarf_Addr{0}) {
      parts.push_back({.operations = {operations, count}});
    } else if (begin < end) {
      parts.push_back({placed_range(image, begin, end), {operations, count}});
    }
  }
  return parts;
}

} // namespace jitrig
