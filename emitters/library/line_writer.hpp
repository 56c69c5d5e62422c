#pragma once

#include "emitters/library/byte_writer.hpp"

#include <jitrig/emit.hpp>

#include <map>

namespace jitrig::emit {

/// Adjacent functions from one file.
using Unit = std::span<const Function* const>;

std::string_view main_file(const Function& function);
bool marks_prologue(const Function* function);

/// The files that a unit's lines and inlined calls name.
class FileTable {
public:
  FileTable(Unit unit, std::uint8_t version);

  std::size_t size() const { return others_.size() + 1; }
  std::string_view name(std::size_t index) const { return index == 0 ? main_ : others_[index - 1]; }
  /// As DWARF refers to it. The empty name is the main file's.
  std::size_t number_of(std::string_view file) const {
    return first_number_ + (is_main(file) ? 0 : indices_.find(file)->second);
  }

private:
  bool is_main(std::string_view file) const { return file.empty() || file == main_; }
  void add(std::string_view file);

  std::size_t first_number_;
  std::string_view main_;
  std::vector<std::string_view> others_;
  std::map<std::string_view, std::size_t> indices_;
};

/// Appends a program with a sequence for each function.
void write_line_program(const Abi& abi, const Options& options, Unit unit, const FileTable& files,
                        ByteWriter& out);

} // namespace jitrig::emit
