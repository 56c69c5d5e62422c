// Our rows against `readelf --debug-dump=frames-interp`, for every FDE of Debian's cross libcs.

#include "harness/unwind/cfi/row_builder.hpp"
#include "testing/catch.hpp"
#include "testing/unwind_fixtures.hpp"

#include <fmt/format.h>

namespace jitrig {
namespace {

using namespace testing;

struct ReadelfEntry {
  AddressRange range{};
  std::uint64_t cie = 0;
  std::vector<std::string_view> heading{};
  std::vector<std::vector<std::string_view>> rows{};
};

/// Leaves out the name that follows a register's number, as in "r3 (rbx)".
std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (const char *next = line.data(), *end = next + line.size(); next < end; ++next) {
    const char* start = next;
    while (next != end && *next != ' ') {
      ++next;
    }
    if (next != start && *start != '(') {
      words.emplace_back(start, next - start);
    }
  }
  return words;
}

std::uint64_t hex_number(std::string_view digits) { return parse_unsigned(digits, 16).value(); }

/// By offset in .eh_frame.
std::map<std::uint64_t, ReadelfEntry> parse_readelf(std::string_view output) {
  std::map<std::uint64_t, ReadelfEntry> entries;
  ReadelfEntry* entry = nullptr;
  for (const std::string_view line : split(output, '\n')) {
    std::vector<std::string_view> words = words_of(line);
    if (words.empty()) {
      entry = nullptr;
    } else if (words.size() > 3 && (words[3] == "CIE" || words[3] == "FDE")) {
      entry = &entries[hex_number(words[0])];
      if (words[3] == "FDE") {
        const std::vector<std::string_view> ends = split(words[5].substr(3), '.');
        entry->range = {hex_number(ends[0]), hex_number(ends[2])};
        entry->cie = hex_number(words[4].substr(4));
      }
    } else if (entry != nullptr && words[0] == "LOC") {
      entry->heading = words;
    } else if (entry != nullptr) {
      entry->rows.push_back(std::move(words));
    }
  }
  return entries;
}

struct ReadelfTally {
  std::size_t fdes = 0;
  std::size_t rows = 0;
  std::size_t only_cie = 0; ///< readelf prints no row for an FDE that adds nothing to its CIE.
  std::size_t empty = 0;    ///< It prints rows that cover no code.
  std::size_t windows = 0;  ///< It ignores DW_CFA_GNU_window_save.
  std::vector<std::string> unexplained{};
};

DwarfRegister number_of(const Abi& abi, std::string_view name) {
  const auto number = name.starts_with('r') ? parse_unsigned(name.substr(1)) : std::nullopt;
  return number ? *number : abi.find_register(name).value();
}

bool same_cfa(const Abi& abi, const CfaRule& cfa, std::string_view cell) {
  if (cell == "exp" || !cfa.expression.empty()) {
    return cell == notation(abi, cfa);
  }
  const std::size_t sign = cell.find_first_of("+-");
  return number_of(abi, cell.substr(0, sign)) == cfa.reg &&
         std::stoll(std::string(cell.substr(sign))) == cfa.offset;
}

bool same_row(const Abi& abi, const Row& row, const std::vector<DwarfRegister>& columns,
              const std::vector<std::string_view>& cells, ReadelfTally& tally) {
  std::size_t matched = 0;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const RegisterRule* rule = row.find_rule(columns[index]);
    const std::string ours = rule == nullptr ? "u"
                             : rule->kind == RegisterRule::Kind::in_register
                                 ? 'r' + std::to_string(rule->value)
                                 : notation(abi, *rule);
    if (ours != cells.at(index + 2)) {
      return false;
    }
    matched += rule != nullptr ? 1 : 0;
  }
  const bool window = abi.has_register_windows && row.rules.size() == matched + 16;
  tally.windows += window ? 1 : 0;
  return (window || matched == row.rules.size()) && same_cfa(abi, row.cfa, cells[1]);
}

bool same_rows(const Abi& abi, const Fde& fde, const ReadelfEntry& table, ReadelfTally& tally) {
  std::vector<DwarfRegister> columns;
  for (const std::string_view name : std::span(table.heading).subspan(2)) {
    columns.push_back(name == "ra" ? fde.cie->return_column : number_of(abi, name));
  }
  const auto start_of = [&](std::size_t index) {
    return index == 0                   ? fde.range.begin
           : index == table.rows.size() ? fde.range.end
                                        : std::min(hex_number(table.rows[index][0]), fde.range.end);
  };
  RowBuilder builder(fde);
  for (std::size_t index = 0; index < table.rows.size(); ++index) {
    const AddressRange range{start_of(index), start_of(index + 1)};
    if (range.size() == 0) {
      ++tally.empty;
    } else if (builder.next() && builder.row().range == range &&
               same_row(abi, builder.row(), columns, table.rows[index], tally)) {
      ++tally.rows;
    } else {
      return false;
    }
  }
  return !builder.next();
}

ReadelfTally compare_with_readelf(const ObjectFile& object, std::string_view output) {
  const std::map<std::uint64_t, ReadelfEntry> entries = parse_readelf(output);
  ReadelfTally tally;
  for (const Fde& fde : object.cfi().fdes()) {
    const ReadelfEntry& entry = entries.at(fde.cie->section->offset_of(fde.bytes));
    ++tally.fdes;
    tally.only_cie += entry.rows.empty() ? 1 : 0;
    if (entry.range != fde.range ||
        !same_rows(object.abi(), fde, entry.rows.empty() ? entries.at(entry.cie) : entry, tally)) {
      tally.unexplained.push_back(fde.place());
    }
  }
  const auto is_fde = [](const auto& entry) { return entry.second.range.end != 0; };
  CHECK(tally.fdes == static_cast<std::size_t>(std::ranges::count_if(entries, is_fde)));
  return tally;
}

std::string frames_by_readelf(const std::filesystem::path& path) {
  return run_program({.arguments = {"readelf", "--debug-dump=frames-interp,no-follow-links", path}})
      .output;
}

} // namespace

TEST_CASE("our rows equal readelf's for every FDE of the cross libcs", "[long]") {
  if (cross_libcs().empty() || !find_program({"readelf"})) {
    SKIP_TEST("needs readelf and a libc6-ARCH-cross package");
  }
  for (const std::filesystem::path& path : cross_libcs()) {
    const ObjectFile object = ObjectFile::open(path);
    const ReadelfTally tally = compare_with_readelf(object, frames_by_readelf(path));
    fmt::print(
        "{}: {} FDEs, {} rows equal; {} FDEs as their CIE, {} empty rows, {} with a window\n",
        object.abi().name, tally.fdes, tally.rows, tally.only_cie, tally.empty, tally.windows);
    CAPTURE(path);
    CHECK(tally.unexplained == std::vector<std::string>{});
    CHECK((tally.fdes > 500 || object.abi().mode_mask != 0));
  }
}

TEST_CASE("the comparison with readelf sees one changed cell") {
  const auto bytes =
      assemble_with_llvm_mc("x86_64", ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16;"
                                      ".cfi_offset %rbx, -16; ud2; .cfi_endproc");
  if (!bytes || !find_program({"readelf"})) {
    SKIP_TEST("needs readelf and llvm-mc-19");
  }
  const TemporaryDirectory folder;
  write_file(folder.path() / "object", *bytes);
  const std::string right = frames_by_readelf(folder.path() / "object");
  CHECK(compare_with_readelf(ObjectFile(*bytes), right).unexplained.empty());
  for (const std::string cell : {"rsp+16", "c-16", "0000000000000001"}) {
    std::string wrong = right;
    ++wrong.at(right.rfind(cell) + cell.size() - 1);
    CHECK(compare_with_readelf(ObjectFile(*bytes), wrong).unexplained.size() == 1);
  }
}

} // namespace jitrig
