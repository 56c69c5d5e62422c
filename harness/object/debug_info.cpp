#include "harness/object/byte_reader.hpp"
#include "harness/object/debug_sections.hpp"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace jitrig {
namespace {

class LineCollector {
public:
  LineCollector(const ElfImage& image, LineTable& table) : image_(image), table_(table) {}

  void add(Dwarf_Line* line) {
    LineRow row;
    int number = 0;
    dwarf_lineaddr(line, &row.address);
    dwarf_lineno(line, &number);
    dwarf_linebeginstatement(line, &row.is_statement);
    dwarf_lineendsequence(line, &row.ends_sequence);
    row.address = image_.abi->wrap(image_.abi->without_mode(row.address) + image_.bias);
    row.line = number;
    const char* file = dwarf_linesrc(line, nullptr, nullptr);
    const auto [known, is_new] = files_.emplace(file != nullptr ? file : "?", table_.files.size());
    if (is_new) {
      table_.files.emplace_back(known->first);
    }
    row.file = known->second;
    table_.rows.push_back(row);
  }

private:
  const ElfImage& image_;
  LineTable& table_;
  std::map<std::string_view, std::uint32_t> files_;
};

void collect_lines(const ElfImage& image, LineTable& table) {
  const DebugSections sections(image);
  table.relocation_problems = sections.line_problems();
  if (sections.dwarf() == nullptr) {
    throw Error(dwarf_errmsg(-1));
  }
  std::set<Dwarf_Word> referred_to;
  for (Dwarf_Die root : sections.units()) {
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(dwarf_attr(&root, DW_AT_stmt_list, &attribute), &offset) == 0) {
      referred_to.insert(offset);
    }
  }
  LineCollector collector(image, table);
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Off offset = 0, next = 0;; offset = next) {
    Dwarf_Lines* lines = nullptr;
    std::size_t count = 0;
    const int status =
        dwarf_next_lines(sections.dwarf(), offset, &next, &unit, nullptr, nullptr, &lines, &count);
    if (status < 0) {
      throw Error(fmt::format("the table at .debug_line+{:#x}: {}", offset, dwarf_errmsg(-1)));
    }
    if (status > 0 || next <= offset) {
      return;
    }
    const std::size_t first = table.rows.size();
    for (std::size_t index = 0; index < count; ++index) {
      collector.add(dwarf_onesrcline(lines, index));
    }
    if (count != 0 && !referred_to.contains(offset) && sections.is_wholly_relocated()) {
      table.orphans.push_back({offset, table.rows[first].address});
    }
  }
}

/// The offsets of the abbreviation tables that units use.
std::set<std::uint64_t> used_abbreviation_tables(ByteView units, ByteOrder order) {
  std::set<std::uint64_t> offsets;
  for (ByteReader reader(units, order); !reader.at_end();) {
    const auto [length, offset_size] = reader.unit_length();
    if (length != 0) {
      ByteReader unit(reader.take(length), order);
      if (unit.fixed(2) >= 5) {
        unit.take(2); // The unit's type and the size of an address
      }
      offsets.insert(unit.fixed(offset_size));
    }
  }
  return offsets;
}

/// libdw accepts a table that stops at the end of the section, so it cannot be asked.
std::set<std::uint64_t> read_abbreviation_tags(ByteReader& reader) {
  std::set<std::uint64_t> tags;
  while (reader.uleb() != 0) {
    tags.insert(reader.uleb());
    reader.byte(); // Whether it has children
    for (std::uint64_t name = 1, form = 1; name != 0 || form != 0;) {
      name = reader.uleb();
      form = reader.uleb();
      if (form == DW_FORM_implicit_const) {
        reader.sleb();
      }
    }
  }
  return tags;
}

} // namespace

const LineRow* LineTable::find(Address address) const {
  const auto after = std::ranges::upper_bound(rows, address, {}, &LineRow::address);
  return after == rows.begin() || after[-1].ends_sequence ? nullptr : &after[-1];
}

LineTable read_line_table(const ElfImage& image) {
  LineTable table;
  if (!has_debug_section(image, "debug_line")) {
    return table;
  }
  try {
    collect_lines(image, table);
  } catch (const Error& error) {
    table.errors.emplace_back(error.what());
  }
  std::ranges::stable_sort(table.rows, {}, [](const LineRow& row) {
    return std::pair(row.address, !row.ends_sequence);
  });
  return table;
}

bool describes_parameters(const ElfImage& image) {
  const ObjectSection* tables = image.find_section(".debug_abbrev");
  if (tables == nullptr || tables->is_compressed()) {
    return has_debug_section(image, "debug_abbrev");
  }
  try {
    for (ByteReader reader(tables->bytes, image.order); !reader.at_end();) {
      if (read_abbreviation_tags(reader).contains(DW_TAG_formal_parameter)) {
        return true;
      }
    }
  } catch (const MalformedData&) {
    return false; // `find_debug_info_problem` says so.
  }
  return false;
}

std::optional<DebugInfoProblem> find_debug_info_problem(const ElfImage& image) {
  if (!has_debug_section(image, "debug_info")) {
    return std::nullopt;
  }
  try {
    DebugSections sections(image);
    const ByteView tables = sections.bytes(".debug_abbrev");
    std::uint64_t checked = 0;
    for (const std::uint64_t offset :
         used_abbreviation_tables(sections.bytes(".debug_info"), image.order)) {
      if (offset >= tables.size()) {
        throw Error(fmt::format("a unit uses .debug_abbrev+{:#x}, which does not exist", offset));
      }
      if (offset < checked) {
        continue; // The tail of a table that has its end
      }
      ByteReader reader(tables.subspan(offset), image.order);
      try {
        read_abbreviation_tags(reader);
      } catch (const MalformedData&) {
        return DebugInfoProblem{
            true,
            fmt::format("the table at .debug_abbrev+{:#x} lacks the zero that ends it", offset)};
      }
      checked = offset + reader.position();
    }
  } catch (const Error& error) {
    return DebugInfoProblem{false, fmt::format("cannot read .debug_info: {}", error.what())};
  }
  return std::nullopt;
}

} // namespace jitrig
