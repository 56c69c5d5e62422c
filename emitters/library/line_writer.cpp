#include "emitters/library/line_writer.hpp"

#include "emitters/library/dwarf_names.hpp"

#include <array>

namespace jitrig::emit {
namespace {

constexpr std::int64_t line_base = -5;
constexpr std::uint64_t line_range = 14;
/// The operands of each standard opcode. DWARF 2 has the first nine.
constexpr std::array<std::uint8_t, 12> operand_counts{0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};

class LineWriter {
public:
  LineWriter(const Abi& abi, const Options& options, ByteWriter& out)
      : abi_(abi), options_(options), version_(options.dwarf_version),
        opcode_base_(version_ == 2 ? 10 : 13), line_(out) {}

  void write(Unit unit, const FileTable& files) {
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

private:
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
    line_.address(abi_.without_mode(function.address));
    std::uint64_t position = 0;
    std::int64_t number = 1;
    std::size_t file = 1;
    bool marks_first_row = !marks_prologue(&function);
    for (const Line& line : function.lines) {
      if (const std::size_t next = files.number_of(line.file); next != file) {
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
  ByteWriter& line_;
};

} // namespace

std::string_view main_file(const Function& function) {
  return function.file.empty() && !function.lines.empty() ? function.lines.front().file
                                                          : function.file;
}

bool marks_prologue(const Function* function) {
  return std::ranges::any_of(function->lines, &Line::ends_prologue);
}

// Files count from 0 in DWARF 5, and from 1 before it.
FileTable::FileTable(Unit unit, std::uint8_t version)
    : first_number_(version >= 5 ? 0 : 1), main_(main_file(*unit.front())) {
  for (const Function* function : unit) {
    for (const Line& line : function->lines) {
      add(line.file);
    }
    for (const SourceScope& scope : function->scopes) {
      add(scope.call_file);
    }
  }
}

void FileTable::add(std::string_view file) {
  if (!is_main(file) && !indices_.contains(file)) {
    others_.push_back(file);
    indices_[file] = others_.size();
  }
}

void write_line_program(const Abi& abi, const Options& options, Unit unit, const FileTable& files,
                        ByteWriter& out) {
  LineWriter(abi, options, out).write(unit, files);
}

} // namespace jitrig::emit
