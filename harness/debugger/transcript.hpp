#pragma once

#include "harness/support/files.hpp"

namespace jitrig {

/// What was said to a debugger, and what it answered.
class Transcript {
public:
  /// `text` keeps at least this much of the end. The file keeps everything.
  static constexpr std::size_t kept_bytes = 256 * 1024;

  Transcript() = default;
  /// Also writes each line to `file` at once, so that it survives a killed cell.
  explicit Transcript(const std::filesystem::path& file);

  void add(std::string_view prefix, std::string_view line);
  const std::string& text() const { return text_; }

private:
  FileDescriptor file_;
  std::string text_;
};

} // namespace jitrig
