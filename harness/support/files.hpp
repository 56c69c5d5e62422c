#pragma once

#include "targets/bytes.hpp"

#include <filesystem>
#include <string>
#include <string_view>

namespace jitrig {

/// Throws `Error` for anything but a readable file of at most `limit` bytes.
Bytes read_file(const std::filesystem::path& path, std::uint64_t limit = std::uint64_t{1} << 32U);
std::string read_text_file(const std::filesystem::path& path);

/// Tells one state of one file from any other. Empty when it cannot be examined.
std::string file_stamp(int file);
std::string file_stamp(const std::string& path);

enum class FileMode : std::uint8_t { data, executable };

/// Where a symbolic link leads, which need not exist yet.
std::filesystem::path past_links(std::filesystem::path path);

/// Replaces the file whole or not at all, and throws `Error` in the second case. It follows a link,
/// and data keeps the mode of what it replaces.
void write_file(const std::filesystem::path& path, ByteView bytes, FileMode mode = FileMode::data);
void write_file(const std::filesystem::path& path, std::string_view text,
                FileMode mode = FileMode::data);

/// A directory that only this user can enter, removed with its contents.
class TemporaryDirectory {
public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }
  /// Where later ones are made, in place of TMPDIR. Set it before any thread starts.
  static inline std::filesystem::path parent{};

private:
  std::filesystem::path path_;
};

/// Owns a file descriptor.
class FileDescriptor {
public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  /// False, with `errno` set, when not all of it could be written.
  bool write_all(std::string_view text) const;
  /// Up to the end of the file.
  std::string read_all() const;

private:
  int number_ = -1;
};

/// Throws `Error` with `what` and the text of `errno`.
[[noreturn]] void throw_system_error(std::string_view what);

} // namespace jitrig
