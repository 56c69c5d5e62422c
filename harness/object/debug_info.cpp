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

/// Whether it has a section of this name, such as "debug_line", compressed or not.
bool has_debug_section(const ElfImage& image, const std::string& name) {
  const ObjectSection* plain = image.find_section('.' + name);
  return (plain != nullptr && (name != "debug_line" || !plain->bytes.empty())) ||
         image.find_section(".z" + name) != nullptr;
}

/// The debug sections, relocated and decompressed for as long as this lives.
class DebugSections {
public:
  explicit DebugSections(const ElfImage& image)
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
                 image.sections[table.info].name == ".debug_line" ? line_problems_
                                                                  : other_problems_);
      }
    }
  }

  Elf* elf() const { return elf_.get(); }
  bool is_wholly_relocated() const { return other_problems_.empty(); }
  ByteView bytes(const std::string& name) { return bytes_[name]; }
  const std::vector<RelocationProblem>& line_problems() const { return line_problems_; }

private:
  static bool needs_copy(const ElfImage& image) {
    return std::ranges::any_of(image.sections, [&](const ObjectSection& section) {
      return is_relocation_table(image, section) || section.is_compressed() ||
             section.name == ".debug_frame";
    });
  }

  Bytes copy_;
  ElfHandle elf_;
  std::map<std::string, ByteView> bytes_;
  std::vector<RelocationProblem> line_problems_;
  std::vector<RelocationProblem> other_problems_;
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

/// Holds each subprogram to the code, and what is in it to its parent.
class EntryChecker {
public:
  /// The code of a subprogram, or of a call that is inlined in it.
  struct Scope {
    Address start = 0; ///< Where the subprogram starts.
    CoveredRanges code{};
  };

  explicit EntryChecker(const ElfImage& image) : image_(image) {}

  void check_children(Dwarf_Die parent, const Scope& function, const Scope& scope, int depth) {
    constexpr int max_depth = 256;
    constexpr std::size_t max_problems = 100;
    Dwarf_Die entry;
    for (int status = dwarf_child(&parent, &entry);
         status == 0 && depth < max_depth && problems.size() < max_problems;
         status = dwarf_siblingof(&entry, &entry)) {
      const int tag = dwarf_tag(&entry);
      const bool is_function = tag == DW_TAG_subprogram;
      const std::vector<AddressRange> own = is_function || tag == DW_TAG_inlined_subroutine
                                                ? ranges_of_entry(entry)
                                                : std::vector<AddressRange>{};
      const Scope inner{is_function && !own.empty() ? own.front().begin : function.start,
                        CoveredRanges(own)};
      if (is_function) {
        require_within(entry, own, image_.index.code, inner.start, "the subprogram",
                       "the object's code");
      } else if (!function.code.empty()) {
        require_within(entry, own, scope.code, function.start, "the inlined call", "its parent");
        require_within(entry, location_ranges(entry), function.code, function.start,
                       "the location list", "its function");
      }
      check_children(entry, is_function ? inner : function, own.empty() ? scope : inner, depth + 1);
    }
  }

  std::vector<MisplacedEntry> problems;

private:
  void keep(std::vector<AddressRange>& ranges, Dwarf_Addr begin, Dwarf_Addr end) const {
    if (begin < end && end != ~Dwarf_Addr{0}) {
      ranges.push_back({image_.abi->without_mode(begin) + image_.bias,
                        image_.abi->without_mode(end) + image_.bias});
    }
  }

  std::vector<AddressRange> ranges_of_entry(Dwarf_Die entry) const {
    std::vector<AddressRange> ranges;
    Dwarf_Addr base = 0, begin = 0, end = 0;
    for (std::ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &begin, &end)) > 0;) {
      keep(ranges, begin, end);
    }
    return ranges;
  }

  std::vector<AddressRange> location_ranges(Dwarf_Die entry) const {
    std::vector<AddressRange> ranges;
    Dwarf_Attribute location;
    Dwarf_Addr base = 0, begin = 0, end = 0;
    Dwarf_Op* operations = nullptr;
    std::size_t count = 0;
    for (std::ptrdiff_t next = 0; dwarf_attr(&entry, DW_AT_location, &location) != nullptr &&
                                  (next = dwarf_getlocations(&location, next, &base, &begin, &end,
                                                             &operations, &count)) > 0;) {
      keep(ranges, begin, end);
    }
    return ranges;
  }

  void require_within(Dwarf_Die entry, const std::vector<AddressRange>& ranges,
                      const CoveredRanges& allowed, Address function, std::string_view what,
                      std::string_view where) {
    for (const AddressRange range : ranges) {
      if (allowed.first_gap(range)) {
        problems.push_back(
            {function,
             fmt::format("{} at .debug_info+{:#x} has {:#x}..{:#x}, which lies outside {}", what,
                         dwarf_dieoffset(&entry), range.begin, range.end, where)});
        return;
      }
    }
  }

  const ElfImage& image_;
};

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
  if (!has_debug_section(image, "debug_line")) {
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

std::vector<MisplacedEntry> find_misplaced_entries(const ElfImage& image) {
  if (!has_debug_section(image, "debug_info")) {
    return {};
  }
  const DebugSections sections(image);
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(
      dwarf_begin_elf(sections.elf(), DWARF_C_READ, nullptr), dwarf_end);
  EntryChecker checker(image);
  Dwarf_Die root;
  for (Dwarf_CU* unit = nullptr;
       dwarf && dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    if (root.addr != nullptr && sections.is_wholly_relocated()) {
      checker.check_children(root, {}, {}, 0);
    }
  }
  return std::move(checker.problems);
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
