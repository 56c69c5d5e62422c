#include "emitters/library/record_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitrig::emit {
namespace {

void close_keeping_errno(int descriptor) {
  const int cause = errno;
  close(descriptor);
  errno = cause;
}

/// A program that has closed its standard streams would otherwise print into our file.
int moved_past_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) {
    return descriptor;
  }
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close_keeping_errno(descriptor);
  return moved;
}

} // namespace

bool RecordFile::adopt(int descriptor, const std::string& path, int protection) {
  descriptor = moved_past_standard_streams(descriptor);
  if (descriptor < 0) {
    return false;
  }
  // The mapping stays for good. So even if the file is removed, no other gets its inode's number.
  struct stat status{};
  if (fstat(descriptor, &status) != 0 ||
      mmap(nullptr, 1, protection, MAP_PRIVATE, descriptor, 0) == MAP_FAILED) {
    close_keeping_errno(descriptor);
    return false;
  }
  descriptor_ = descriptor;
  process_ = getpid();
  device_ = status.st_dev;
  inode_ = status.st_ino;
  std::free(path_);
  path_ = realpath(path.c_str(), nullptr);
  return true;
}

void RecordFile::abandon() {
  close(descriptor_);
  process_ = 0;
}

bool RecordFile::is_reached_by(int descriptor) const {
  // The program may have opened this very file, to read it or to write at a place of its own.
  constexpr int appending = O_RDWR | O_APPEND;
  struct stat status{};
  return fstat(descriptor, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_ &&
         (fcntl(descriptor, F_GETFL) & (O_ACCMODE | O_APPEND)) == appending;
}

bool RecordFile::regain() {
  if (process_ != getpid()) {
    return false;
  }
  if (is_reached_by(descriptor_)) {
    return true;
  }
  descriptor_ = path_ != nullptr ? moved_past_standard_streams(open(path_, open_flags)) : -1;
  if (descriptor_ >= 0 && !is_reached_by(descriptor_)) {
    close(descriptor_);
    descriptor_ = -1;
  }
  return descriptor_ >= 0;
}

bool RecordFile::append(const void* bytes, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = write(descriptor_, static_cast<const char*>(bytes) + done, size - done);
    if (count < 0 && errno != EINTR) {
      const int cause = errno;
      [[maybe_unused]] const int ignored =
          done != 0
              ? ftruncate(descriptor_, lseek(descriptor_, 0, SEEK_CUR) - static_cast<off_t>(done))
              : 0;
      errno = cause;
      return false;
    }
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

} // namespace jitrig::emit
