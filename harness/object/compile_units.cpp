#include "harness/object/compile_units.hpp"

#include "harness/object/debug_sections.hpp"

#include <dwarf.h>

namespace jitrig {
namespace {

std::string text_of_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr(&entry, name, &attribute));
  return text != nullptr ? text : "";
}

} // namespace

CompileUnits::CompileUnits(const ObjectFile& object, const std::filesystem::path& path) {
  std::vector<AddressRange> ranges;
  try {
    ElfImage image = read_elf_image(object.bytes(), object.load_bias());
    const std::optional<ObjectFile> separate =
        has_debug_section(image, "debug_info") || !object.is_linked_program()
            ? std::nullopt
            : find_debug_file(image, path);
    if (separate) {
      image = read_elf_image(separate->bytes(), object.load_bias());
    }
    if (!has_debug_section(image, "debug_info")) {
      return;
    }
    const DebugSections sections(image);
    for (Dwarf_Die root : sections.units()) {
      for (const AddressRange range : ranges_of_entry(image, root)) {
        ranges.push_back(range);
        unit_of_range_.push_back(units_.size());
      }
      units_.push_back({text_of_attribute(root, DW_AT_name),
                        text_of_attribute(root, DW_AT_producer),
                        dwarf_srclang(&root) == DW_LANG_Mips_Assembler});
    }
  } catch (const Error&) { // Lint reports it.
    return;
  }
  index_ = RangeIndex(ranges);
}

const CompileUnit* CompileUnits::find(Address address) const {
  const RangeIndex::Piece* piece = index_.find(address);
  return piece != nullptr ? &units_[unit_of_range_[piece->item]] : nullptr;
}

} // namespace jitrig
