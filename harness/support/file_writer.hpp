#pragma once

#include "harness/support/files.hpp"

namespace jitrig {

/// Does what `write_file` does, for text that is too large to hold. Throws `Error` likewise.
class FileWriter {
public:
  explicit FileWriter(const std::filesystem::path& path, FileMode mode = FileMode::data);
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter();

  void write(std::string_view part);
  /// Until then, a regular file stays as it was.
  void finish();

private:
  void send(std::string_view text) const;

  std::string failure_;
  std::filesystem::path final_path_;
  std::string partial_path_; ///< Empty for a device or a pipe, and once finished.
  FileDescriptor file_;
  std::string waiting_;
};

} // namespace jitrig
