#include "harness/object/byte_reader.hpp"
#include "harness/object/elf_image.hpp"
#include "harness/object/sorting.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fmt/format.h>

#include <map>
#include <set>

namespace jitrig {
namespace {

bool is_debug_section(const ObjectSection& section) { return section.name.starts_with(".debug_"); }

/// The debug sections, relocated and decompressed for as long as this lives.
class DebugSections {
public:
  explicit DebugSections(const ElfImage& image)
      : copy_(needs_copy(image) ? Bytes(image.file.begin(), image.file.end()) : Bytes{}),
        elf_(copy_.empty() ? image.file : ByteView(copy_)) {
    std::map<std::size_t, std::span<std::uint8_t>> by_index;
    for (std::size_t index = 0; index < image.sections.size(); ++index) {
      const ObjectSection& section = image.sections[index];
      if (is_debug_section(section) && !bytes_.contains(section.name)) {
        bytes_[section.name] = by_index[index] = writable_section(elf_, section, index);
      }
    }
    std::vector<RelocationProblem> elsewhere;
    for (const ObjectSection& table : image.sections) {
      if (is_relocation_table(image, table) && by_index.contains(table.info)) {
        relocate(image, table, by_index[table.info],
                 image.sections[table.info].name == ".debug_line" ? line_problems_ : elsewhere);
      }
    }
  }

  Elf* elf() const { return elf_.get(); }
  ByteView bytes(std::string_view name) { return bytes_[name]; }
  const std::vector<RelocationProblem>& line_problems() const { return line_problems_; }

private:
  static bool needs_copy(const ElfImage& image) {
    return std::ranges::any_of(image.sections, [&](const ObjectSection& section) {
      return is_relocation_table(image, section) || section.is_compressed() ||
             section.name.starts_with(".zdebug");
    });
  }

  Bytes copy_;
  ElfHandle elf_;
  std::map<std::string_view, ByteView> bytes_;
  std::vector<RelocationProblem> line_problems_;
};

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
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(
      dwarf_begin_elf(sections.elf(), DWARF_C_READ, nullptr), dwarf_end);
  if (!dwarf) {
    throw Error(dwarf_errmsg(-1));
  }
  LineCollector collector(image, table);
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Off offset = 0, next = 0;; offset = next) {
    Dwarf_Lines* lines = nullptr;
    std::size_t count = 0;
    const int status =
        dwarf_next_lines(dwarf.get(), offset, &next, &unit, nullptr, nullptr, &lines, &count);
    if (status < 0) {
      throw Error(fmt::format("the table at .debug_line+{:#x}: {}", offset, dwarf_errmsg(-1)));
    }
    if (status > 0 || next <= offset) {
      return;
    }
    for (std::size_t index = 0; index < count; ++index) {
      collector.add(dwarf_onesrcline(lines, index));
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
void skip_abbreviation_table(ByteReader& reader) {
  while (reader.uleb() != 0) {
    reader.uleb(); // The tag
    reader.byte(); // Whether it has children
    for (std::uint64_t name = 1, form = 1; name != 0 || form != 0;) {
      name = reader.uleb();
      form = reader.uleb();
      if (form == DW_FORM_implicit_const) {
        reader.sleb();
      }
    }
  }
}

} // namespace

const LineRow* LineTable::find(Address address) const {
  const auto after = std::ranges::upper_bound(rows, address, {}, &LineRow::address);
  return after == rows.begin() || after[-1].ends_sequence ? nullptr : &after[-1];
}

LineTable read_line_table(const ElfImage& image) {
  LineTable table;
  const ObjectSection* section = image.find_section(".debug_line");
  if (section == nullptr || section->bytes.empty()) {
    return table;
  }
  try {
    collect_lines(image, table);
  } catch (const Error& error) {
    table.errors.emplace_back(error.what());
  }
  sort_keeping_ties(table.rows,
                    [](const LineRow& row) { return std::pair(row.address, !row.ends_sequence); });
  return table;
}

std::optional<DebugInfoProblem> find_debug_info_problem(const ElfImage& image) {
  if (image.find_section(".debug_info") == nullptr) {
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
        skip_abbreviation_table(reader);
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
