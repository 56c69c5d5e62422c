#include "harness/support/files.hpp"

#include "harness/support/error.hpp"
#include "harness/support/file_writer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace jitrig {
namespace {

template <typename Buffer>
Buffer read_whole(const std::filesystem::path& path, std::uint64_t limit) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) {
    throw_system_error(fmt::format("cannot read {}", path.string()));
  }
  Buffer buffer;
  // A pipe or a file in /proc has no size, so read until the end whatever the size says.
  auto wanted = std::max<std::uint64_t>(static_cast<std::uint64_t>(status.st_size) + 1, 4096);
  for (std::size_t filled = 0;;) {
    if (std::max<std::uint64_t>(filled, static_cast<std::uint64_t>(status.st_size)) > limit) {
      throw Error(fmt::format("{} is larger than the limit of {} bytes", path.string(), limit));
    }
    if (filled == buffer.size()) {
      buffer.resize(wanted);
      wanted *= 2;
    }
    const ssize_t count = read(file.get(), buffer.data() + filled, buffer.size() - filled);
    if (count == 0) {
      buffer.resize(filled);
      return buffer;
    }
    if (count < 0 && errno != EINTR) {
      throw_system_error(fmt::format("cannot read {}", path.string()));
    }
    filled += count > 0 ? static_cast<std::size_t>(count) : 0;
  }
}

std::string stamp_of(const struct stat& status) {
  return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

} // namespace

void throw_system_error(std::string_view what) {
  throw Error(fmt::format("{}: {}", what, std::strerror(errno)));
}

Bytes read_file(const std::filesystem::path& path, std::uint64_t limit) {
  return read_whole<Bytes>(path, limit);
}

std::string read_text_file(const std::filesystem::path& path) {
  return read_whole<std::string>(path, std::uint64_t{1} << 28U);
}

std::filesystem::path past_links(std::filesystem::path path) {
  constexpr int max_links = 40; // As in the kernel.
  std::error_code ignored;
  for (int links = 0; std::filesystem::is_symlink(path, ignored); ++links) {
    if (links == max_links) {
      throw Error(fmt::format("cannot write {}: {}", path.string(), std::strerror(ELOOP)));
    }
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

void write_file(const std::filesystem::path& path, ByteView bytes, FileMode mode) {
  write_file(path, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()),
             mode);
}

void write_file(const std::filesystem::path& path, std::string_view text, FileMode mode) {
  FileWriter file(path, mode);
  file.write(text);
  file.finish();
}

TemporaryDirectory::TemporaryDirectory() {
  const char* folder = parent.empty() ? std::getenv("TMPDIR") : parent.c_str();
  std::string name =
      fmt::format("{}/jitrig-XXXXXX", folder != nullptr && *folder != 0 ? folder : "/tmp");
  if (mkdtemp(name.data()) == nullptr) {
    throw_system_error(fmt::format("cannot create the temporary directory {}", name));
  }
  path_ = std::filesystem::absolute(name);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  FileDescriptor taken(std::move(other));
  std::swap(number_, taken.number_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (is_open()) {
    close(number_);
  }
}

bool FileDescriptor::write_all(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = write(number_, text.data(), text.size());
    if (count < 0 && errno != EINTR) {
      return false;
    }
    text.remove_prefix(count > 0 ? static_cast<std::size_t>(count) : 0);
  }
  return true;
}

std::string FileDescriptor::read_all() const {
  std::string text;
  std::array<char, 16384> chunk{};
  for (;;) {
    const ssize_t count = read(number_, chunk.data(), chunk.size());
    if (count > 0) {
      text.append(chunk.data(), static_cast<std::size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      return text;
    }
  }
}

std::string file_stamp(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? stamp_of(status) : "";
}

std::string file_stamp(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? stamp_of(status) : "";
}

} // namespace jitrig
