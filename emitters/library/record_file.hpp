#pragma once

#include <fcntl.h>
#include <string>
#include <sys/types.h>

namespace jitrig::emit {

/// A file that this process appends records to. The program may close our descriptor, as daemons
/// do, and get its number for a file of its own. So before each use we make sure that it still
/// leads to our file.
class RecordFile {
public:
  /// Takes a descriptor that was opened with `open_flags`, and maps the file's start with
  /// `protection`. On failure it closes the descriptor, and sets errno.
  bool adopt(int descriptor, const std::string& path, int protection);
  /// Opens the file again if the descriptor was lost. False if there is no file of this process's:
  /// none was adopted, or the parent did that, or it can no longer be reached.
  bool regain();
  /// All of it or none, so that later records are not lost behind half of one. Sets errno.
  bool append(const void* bytes, std::size_t size) const;
  /// Closes a file that was only just adopted.
  void abandon();

  static constexpr int open_flags = O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

private:
  bool is_reached_by(int descriptor) const;

  int descriptor_ = -1;
  pid_t process_ = 0;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  char* path_ = nullptr; ///< Absolute. It has no destructor, since static objects may register.
};

} // namespace jitrig::emit
