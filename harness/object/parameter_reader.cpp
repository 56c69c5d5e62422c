#include "harness/object/parameter_reader.hpp"

#include <dwarf.h>

#include <algorithm>
#include <ranges>

namespace jitrig {
namespace {

using PlaceKind = ParameterPlace::Kind;

/// Nothing for what takes more than one operation.
std::optional<ParameterPlace> plain_place(const LocationPart& part) {
  if (part.operations.size() != 1) {
    return std::nullopt;
  }
  const Dwarf_Op& only = part.operations.front();
  const AddressRange range = part.range.value_or(AddressRange{0, ~Address{0}});
  const auto number = static_cast<std::int64_t>(only.number);
  if (DW_OP_reg0 <= only.atom && only.atom <= DW_OP_reg31) {
    return ParameterPlace{range, PlaceKind::in_register, DwarfRegister{only.atom} - DW_OP_reg0};
  }
  if (DW_OP_breg0 <= only.atom && only.atom <= DW_OP_breg31) {
    return ParameterPlace{range, PlaceKind::from_register, DwarfRegister{only.atom} - DW_OP_breg0,
                          number};
  }
  return only.atom == DW_OP_call_frame_cfa
             ? std::optional(ParameterPlace{range, PlaceKind::from_cfa})
             : std::nullopt;
}

std::vector<ParameterPlace> places_of(const std::vector<LocationPart>& parts,
                                      const std::vector<LocationPart>& frame_base) {
  std::vector<ParameterPlace> places;
  const std::optional<ParameterPlace> base = frame_base.size() == 1 && !frame_base.front().range
                                                 ? plain_place(frame_base.front())
                                                 : std::nullopt;
  for (const LocationPart& part : parts) {
    if (const std::optional<ParameterPlace> place = plain_place(part)) {
      places.push_back(*place);
    } else if (base && part.operations.size() == 1 && part.operations.front().atom == DW_OP_fbreg) {
      places.push_back(
          {part.range.value_or(base->range),
           base->kind == PlaceKind::from_cfa ? PlaceKind::from_cfa : PlaceKind::from_register,
           base->reg, base->offset + static_cast<std::int64_t>(part.operations.front().number)});
    }
  }
  return places;
}

/// Its size stays zero unless it is a number or a pointer that fits a register.
void read_type(const Abi& abi, Dwarf_Die entry, Parameter& parameter) {
  constexpr int max_aliases = 32;
  Dwarf_Attribute attribute;
  for (int count = 0; count < max_aliases; ++count) {
    if (dwarf_formref_die(dwarf_attr_integrate(&entry, DW_AT_type, &attribute), &entry) ==
        nullptr) {
      return;
    }
    const int tag = dwarf_tag(&entry);
    parameter.is_const |= tag == DW_TAG_const_type;
    if (tag == DW_TAG_const_type || tag == DW_TAG_typedef || tag == DW_TAG_restrict_type) {
      continue;
    }
    const int size = tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ? abi.address_size
                     : tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type
                         ? dwarf_bytesize(&entry)
                         : 0;
    parameter.size = size > 0 && size <= abi.address_size ? static_cast<std::uint8_t>(size) : 0;
    return;
  }
}

} // namespace

ParameterReader::ParameterReader(const ElfImage& image) : image_(image), sections_(image) {
  for (const Dwarf_Die& root : sections_.units()) {
    for (const AddressRange range : ranges_of_entry(image, root)) {
      by_start_[range.begin] = {range.end, units_.size()};
    }
    units_.push_back({root});
  }
}

void ParameterReader::index_functions(Unit& unit, Dwarf_Die parent, int depth) const {
  constexpr int max_depth = 16;
  Dwarf_Die entry;
  for (int status = dwarf_child(&parent, &entry); status == 0 && depth < max_depth;
       status = dwarf_siblingof(&entry, &entry)) {
    if (dwarf_tag(&entry) == DW_TAG_namespace) {
      index_functions(unit, entry, depth + 1);
    } else if (dwarf_tag(&entry) == DW_TAG_subprogram) {
      if (const std::vector<AddressRange> code = ranges_of_entry(image_, entry); !code.empty()) {
        unit.functions->emplace(code.front().begin, entry);
      }
    }
  }
}

/// Without a mark, debuggers take a function's second row for the end of its prologue.
std::vector<Address> ParameterReader::statements_of(Dwarf_Die root, AddressRange code) const {
  Dwarf_Lines* lines = nullptr;
  std::size_t count = 0;
  // Only the second way takes an offset in DWARF 3's form, but it searches all the units.
  Dwarf_Attribute table;
  Dwarf_Word offset = 0;
  Dwarf_Off next = 0;
  if (dwarf_getsrclines(&root, &lines, &count) != 0 &&
      (dwarf_formudata(dwarf_attr(&root, DW_AT_stmt_list, &table), &offset) != 0 ||
       dwarf_next_lines(sections_.dwarf(), offset, &next, &root.cu, nullptr, nullptr, &lines,
                        &count) != 0)) {
    return {};
  }
  const auto address_at = [&](std::size_t index) {
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return image_.abi->without_mode(address) + image_.bias;
  };
  const auto indices = std::views::iota(std::size_t{0}, count);
  std::vector<Address> statements;
  std::optional<Address> body;
  for (auto index = std::ranges::lower_bound(indices, code.begin, {}, address_at);
       index != indices.end() && address_at(*index) < code.end; ++index) {
    Dwarf_Line* line = dwarf_onesrcline(lines, *index);
    bool is_statement = false;
    bool ends_prologue = false;
    dwarf_linebeginstatement(line, &is_statement);
    dwarf_lineprologueend(line, &ends_prologue);
    body = ends_prologue && !body ? address_at(*index) : body;
    if (is_statement) {
      statements.push_back(address_at(*index));
    }
  }
  std::erase_if(statements, [&](Address each) { return each < body.value_or(code.begin + 1); });
  return statements;
}

std::unique_ptr<Parameters> ParameterReader::read(Address start) {
  const auto after = by_start_.upper_bound(start);
  if (after == by_start_.begin() || start >= std::prev(after)->second.end) {
    return nullptr;
  }
  Unit& unit = units_[std::prev(after)->second.unit];
  if (!unit.functions) {
    unit.functions.emplace();
    index_functions(unit, unit.root, 0);
  }
  const auto found = unit.functions->find(start);
  if (found == unit.functions->end()) {
    return nullptr;
  }
  Dwarf_Die function = found->second;
  const std::vector<LocationPart> frame_base = location_parts(image_, function, DW_AT_frame_base);
  auto parameters = std::make_unique<Parameters>();
  Dwarf_Die entry;
  for (int status = dwarf_child(&function, &entry); status == 0;
       status = dwarf_siblingof(&entry, &entry)) {
    const char* name = dwarf_diename(&entry);
    if (dwarf_tag(&entry) != DW_TAG_formal_parameter || name == nullptr) {
      continue;
    }
    Parameter parameter{.name = name,
                        .places =
                            places_of(location_parts(image_, entry, DW_AT_location), frame_base)};
    read_type(*image_.abi, entry, parameter);
    if (parameter.size != 0 && !parameter.places.empty()) {
      parameters->all.push_back(std::move(parameter));
    }
  }
  if (parameters->all.empty()) {
    return nullptr;
  }
  parameters->statements = statements_of(unit.root, ranges_of_entry(image_, function).front());
  return parameters;
}

} // namespace jitrig
