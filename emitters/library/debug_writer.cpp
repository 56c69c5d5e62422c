#include "emitters/library/debug_writer.hpp"

#include "emitters/library/byte_writer.hpp"
#include "emitters/library/refusal.hpp"

#include <array>
#include <map>

namespace jitrig::emit {
namespace {

namespace dw {
constexpr std::uint8_t tag_compile_unit = 0x11, tag_subprogram = 0x2e;
constexpr std::uint8_t at_name = 0x03, at_stmt_list = 0x10, at_low_pc = 0x11, at_high_pc = 0x12,
                       at_language = 0x13, at_comp_dir = 0x1b, at_producer = 0x25,
                       at_external = 0x3f;
constexpr std::uint8_t form_addr = 0x01, form_data2 = 0x05, form_data4 = 0x06, form_string = 0x08,
                       form_flag = 0x0c, form_udata = 0x0f, form_sec_offset = 0x17;
constexpr std::uint16_t lang_c = 0x0002, lang_assembler = 0x8001;
constexpr std::uint8_t ut_compile = 1, lnct_path = 1, lnct_directory_index = 2;
constexpr std::uint8_t lns_advance_pc = 2, lns_advance_line = 3, lns_set_file = 4,
                       lns_set_prologue_end = 10;
constexpr std::uint8_t lne_end_sequence = 1, lne_set_address = 2;
} // namespace dw

constexpr std::uint8_t unit_abbreviation = 1, function_abbreviation = 2;
constexpr std::int64_t line_base = -5;
constexpr std::uint64_t line_range = 14;
/// The operands of each standard opcode. DWARF 2 has the first nine.
constexpr std::array<std::uint8_t, 12> operand_counts{0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};

using Unit = std::span<const Function* const>;

std::string_view main_file(const Function& function) {
  return function.file.empty() && !function.lines.empty() ? function.lines.front().file
                                                          : function.file;
}

bool marks_prologue(const Function* function) {
  return std::ranges::any_of(function->lines, &Line::ends_prologue);
}

Error check_lines(const Function& function) {
  std::uint64_t position = 0;
  for (const Line& line : function.lines) {
    const char* fault = line.at < position         ? "the lines are out of order"
                        : line.at >= function.size ? "a line lies past the function's end"
                        : has_zero_byte(line.file) ? "a file name holds a zero byte"
                        : line.file.empty() && function.file.empty() ? "a line has no file"
                                                                     : nullptr;
    if (fault != nullptr) {
      return refuse(ErrorCode::bad_line, function, line.at, fault);
    }
    position = line.at;
  }
  return {};
}

/// A unit's files. The main one has index 0.
class FileTable {
public:
  explicit FileTable(Unit unit) : main_(main_file(*unit.front())) {
    for (const Function* function : unit) {
      for (const Line& line : function->lines) {
        if (!is_main(line.file) && indices_.emplace(line.file, others_.size() + 1).second) {
          others_.emplace_back(line.file);
        }
      }
    }
  }

  std::size_t size() const { return others_.size() + 1; }
  std::string_view name(std::size_t index) const { return index == 0 ? main_ : others_[index - 1]; }
  std::size_t index_of(const Line& line) const {
    return is_main(line.file) ? 0 : indices_.find(line.file)->second;
  }

private:
  bool is_main(std::string_view file) const { return file.empty() || file == main_; }

  std::string_view main_;
  std::vector<std::string_view> others_;
  std::map<std::string_view, std::size_t> indices_;
};

class DebugWriter {
public:
  DebugWriter(const Abi& abi, const Options& options, std::size_t function_count,
              DebugSections& sections)
      : abi_(abi), options_(options), version_(options.dwarf_version),
        opcode_base_(version_ == 2 ? 10 : 13), info_(abi, sections.info, 96 + 48 * function_count),
        abbrev_(abi, sections.abbrev, 40), line_(abi, sections.line, 96 + 48 * function_count) {}

  Error write(std::span<const Function* const> functions) {
    while (!functions.empty()) {
      std::size_t count = 1;
      while (count < functions.size() && share_unit(*functions[count - 1], *functions[count])) {
        ++count;
      }
      if (const Unit unit = functions.first(count); !main_file(*unit.front()).empty()) {
        write_unit(unit);
        write_line_program(unit);
      }
      functions = functions.subspan(count);
    }
    if (info_.size() != 0) {
      write_abbreviations();
    }
    if (std::max(info_.size(), line_.size()) > max_dwarf_section_size) {
      return {ErrorCode::too_large, "the debug information is over 4 GiB"};
    }
    return {};
  }

private:
  Address start_of(const Function& function) const { return abi_.without_mode(function.address); }
  Address end_of(const Function& function) const { return start_of(function) + function.size; }

  bool share_unit(const Function& first, const Function& second) const {
    return start_of(second) - end_of(first) <= options_.max_padding &&
           main_file(first) == main_file(second);
  }

  void write_abbreviations() {
    const auto add = [&](std::initializer_list<std::uint8_t> bytes) {
      abbrev_.bytes({bytes.begin(), bytes.size()});
    };
    const std::uint8_t high_pc_form = version_ >= 4 ? dw::form_udata : dw::form_addr;
    add({unit_abbreviation, dw::tag_compile_unit, 1, dw::at_name, dw::form_string, dw::at_producer,
         dw::form_string, dw::at_language, dw::form_data2, dw::at_stmt_list,
         version_ >= 4 ? dw::form_sec_offset : dw::form_data4});
    if (!options_.directory.empty()) {
      add({dw::at_comp_dir, dw::form_string});
    }
    add({dw::at_low_pc, dw::form_addr, dw::at_high_pc, high_pc_form, 0, 0});
    add({function_abbreviation, dw::tag_subprogram, 0, dw::at_name, dw::form_string,
         dw::at_external, dw::form_flag});
    add({dw::at_low_pc, dw::form_addr, dw::at_high_pc, high_pc_form, 0, 0});
    abbrev_.u8(0);
  }

  void write_pc_range(Address start, Address end) {
    info_.address(start);
    version_ >= 4 ? info_.uleb(end - start) : info_.address(end);
  }

  void write_unit(Unit unit) {
    const std::size_t mark = info_.begin_length();
    info_.u16(version_);
    if (version_ >= 5) {
      info_.u8(dw::ut_compile);
      info_.u8(abi_.address_size);
      info_.u32(0);
    } else {
      info_.u32(0);
      info_.u8(abi_.address_size);
    }
    info_.u8(unit_abbreviation);
    info_.c_string(main_file(*unit.front()));
    info_.c_string("jitrig");
    // GDB guesses at a prologue, and breaks after it, in every language but assembly.
    info_.u16(std::ranges::any_of(unit, marks_prologue) ? dw::lang_c : dw::lang_assembler);
    info_.u32(line_.size());
    if (!options_.directory.empty()) {
      info_.c_string(options_.directory);
    }
    write_pc_range(start_of(*unit.front()), end_of(*unit.back()));
    for (const Function* function : unit) {
      info_.u8(function_abbreviation);
      info_.c_string(function->name);
      info_.u8(1);
      write_pc_range(start_of(*function), end_of(*function));
    }
    info_.u8(0);
    info_.end_length(mark);
  }

  void write_line_program(Unit unit) {
    const FileTable files(unit);
    const std::size_t mark = line_.begin_length();
    line_.u16(version_);
    if (version_ >= 5) {
      line_.u8(abi_.address_size);
      line_.u8(0); // No segment selectors.
    }
    const std::size_t header_mark = line_.begin_length();
    line_.u8(1); // Advances are in bytes.
    if (version_ >= 4) {
      line_.u8(1); // One operation in an instruction.
    }
    line_.u8(1); // Every row is a statement.
    line_.u8(static_cast<std::uint8_t>(line_base));
    line_.u8(line_range);
    line_.u8(opcode_base_);
    line_.bytes(std::span(operand_counts).first(opcode_base_ - 1U));
    version_ >= 5 ? write_described_files(files) : write_plain_files(files);
    line_.end_length(header_mark);
    for (const Function* function : unit) {
      if (!function->lines.empty()) {
        write_sequence(*function, files);
      }
    }
    line_.end_length(mark);
  }

  void write_plain_files(const FileTable& files) {
    line_.u8(0); // No directories.
    for (std::size_t i = 0; i < files.size(); ++i) {
      line_.c_string(files.name(i));
      line_.zeros(3); // Its directory, time and size.
    }
    line_.u8(0);
  }

  void write_described_files(const FileTable& files) {
    line_.bytes(std::array<std::uint8_t, 4>{1, dw::lnct_path, dw::form_string, 1});
    line_.c_string(options_.directory);
    line_.bytes(std::array<std::uint8_t, 5>{2, dw::lnct_path, dw::form_string,
                                            dw::lnct_directory_index, dw::form_udata});
    line_.uleb(files.size());
    for (std::size_t i = 0; i < files.size(); ++i) {
      line_.c_string(files.name(i));
      line_.uleb(0);
    }
  }

  void begin_extended(std::uint8_t opcode, std::uint8_t operand_size) {
    line_.u8(0);
    line_.u8(operand_size + 1U);
    line_.u8(opcode);
  }

  void write_row(std::uint64_t bytes, std::int64_t lines) {
    if (lines < line_base || lines >= line_base + std::int64_t{line_range}) {
      line_.u8(dw::lns_advance_line);
      line_.sleb(lines);
      lines = 0;
    }
    const std::uint64_t opcode = opcode_base_ + static_cast<std::uint64_t>(lines - line_base);
    if (opcode + bytes * line_range > UINT8_MAX) {
      line_.u8(dw::lns_advance_pc);
      line_.uleb(bytes);
      bytes = 0;
    }
    line_.u8(opcode + bytes * line_range);
  }

  void write_sequence(const Function& function, const FileTable& files) {
    begin_extended(dw::lne_set_address, abi_.address_size);
    line_.address(start_of(function));
    std::uint64_t position = 0;
    std::int64_t number = 1;
    std::size_t file = 1;
    bool marks_first_row = !marks_prologue(&function);
    for (const Line& line : function.lines) {
      // Files count from 0 in DWARF 5, and from 1 before it.
      if (const std::size_t next = files.index_of(line) + (version_ >= 5 ? 0 : 1); next != file) {
        line_.u8(dw::lns_set_file);
        line_.uleb(next);
        file = next;
      }
      if ((marks_first_row || line.ends_prologue) && version_ >= 3) {
        line_.u8(dw::lns_set_prologue_end);
      }
      write_row(line.at - position, line.line - number);
      position = line.at;
      number = line.line;
      marks_first_row = false;
    }
    line_.u8(dw::lns_advance_pc);
    line_.uleb(function.size - position);
    begin_extended(dw::lne_end_sequence, 0);
  }

  const Abi& abi_;
  const Options& options_;
  std::uint8_t version_;
  std::uint8_t opcode_base_;
  ByteWriter info_;
  ByteWriter abbrev_;
  ByteWriter line_;
};

} // namespace

Error write_debug_sections(const Abi& abi, std::span<const Function* const> functions,
                           const Options& options, DebugSections& sections) {
  for (const Function* function : functions) {
    if (Error error = check_lines(*function)) {
      return error;
    }
  }
  return DebugWriter(abi, options, functions.size(), sections).write(functions);
}

} // namespace jitrig::emit
