// Keeps the plugin's few descriptors out of the program's way. Most processes have none.

#include "inside.h"

static int* hidden_place(int file) {
  for (int index = 0; file >= 0 && events && index < JITRIG_HIDDEN_COUNT; ++index) {
    if (launch.hidden[index] == file) {
      return &launch.hidden[index];
    }
  }
  return NULL;
}

bool is_hidden(int file) { return hidden_place(file) != NULL; }

/// A number that the kernel refuses as it would a closed descriptor.
static int unless_hidden(int file) { return is_hidden(file) ? -1 : file; }

WRAP(int, close, int file) { return __real_close(unless_hidden(file)); }
WRAP(int, dup, int file) { return __real_dup(unless_hidden(file)); }
WRAP(int, fstat64, int file, struct stat* status) {
  return __real_fstat64(unless_hidden(file), status);
}
WRAP(int, fstatat64, int folder, const char* path, struct stat* status, int flags) {
  return __real_fstatat64(unless_hidden(folder), path, status, flags);
}

static int vacate(int file) {
  int* place = hidden_place(file);
  if (place) {
    *place = fcntl(file, F_DUPFD_CLOEXEC, file / 2);
    __real_close(file);
  }
  return file;
}

WRAP(int, dup2, int file, int copy) { return __real_dup2(unless_hidden(file), vacate(copy)); }
WRAP(int, dup3, int file, int copy, int flags) {
  return __real_dup3(unless_hidden(file), vacate(copy), flags);
}

long close_all_but_hidden(unsigned first, unsigned last, int flags) {
  for (int index = 0; index < JITRIG_HIDDEN_COUNT; ++index) {
    const unsigned file = launch.hidden[index];
    if (launch.hidden[index] >= 0 && first <= file && file <= last) {
      const long below = first < file ? close_all_but_hidden(first, file - 1, flags) : 0;
      return below == 0 && file < last ? close_all_but_hidden(file + 1, last, flags) : below;
    }
  }
  return __real_syscall(SYS_close_range, first, last, flags, 0, 0, 0);
}
