#include "harness/support/file_writer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace jitrig {

FileWriter::FileWriter(const std::filesystem::path& path, FileMode mode)
    : failure_("cannot write " + path.string()) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    // A device or a pipe, such as /dev/stdout, must be written to, not replaced.
    file_ = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    final_path_ = past_links(path);
    partial_path_ = fmt::format("{}.{}.part", final_path_.string(), getpid());
    file_ = FileDescriptor(open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                mode == FileMode::executable ? 0777 : 0666));
  }
  if (!file_.is_open()) {
    throw_system_error(failure_);
  }
  const bool keeps_mode = std::filesystem::is_regular_file(status) && mode == FileMode::data;
  if (keeps_mode && fchmod(file_.get(), static_cast<mode_t>(status.permissions())) != 0) {
    const int cause = errno;
    unlink(partial_path_.c_str());
    errno = cause;
    throw_system_error(failure_);
  }
}

FileWriter::~FileWriter() {
  if (!partial_path_.empty()) {
    unlink(partial_path_.c_str());
  }
}

void FileWriter::write(std::string_view part) {
  constexpr std::size_t most_waiting = std::size_t{1} << 16U;
  if (waiting_.size() + part.size() <= most_waiting) {
    waiting_ += part;
    return;
  }
  send(waiting_);
  waiting_.clear();
  send(part);
}

void FileWriter::finish() {
  send(waiting_);
  waiting_.clear();
  if (!partial_path_.empty() && std::rename(partial_path_.c_str(), final_path_.c_str()) != 0) {
    throw_system_error(failure_);
  }
  partial_path_.clear();
}

void FileWriter::send(std::string_view text) const {
  if (!file_.write_all(text)) {
    throw_system_error(failure_);
  }
}

} // namespace jitrig
