#include "emitters/library/stale_perf_map.hpp"

#include "emitters/library/host.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

namespace jitrig::emit {
namespace {

using std::chrono::nanoseconds;

/// The map as it was before this process could write to it. All zero if none was seen.
constinit struct stat map_at_birth{};

void note_map_at_birth() {
  const int programs_errno = errno;
  if (lstat(perf_map_path().data(), &map_at_birth) != 0) {
    map_at_birth = {};
  }
  errno = programs_errno;
}

nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

nanoseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return since_epoch(now);
}

bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool is_as_at_birth(const struct stat& status) {
  return is_same_file(status, map_at_birth) && status.st_size == map_at_birth.st_size &&
         since_epoch(status.st_mtim) == since_epoch(map_at_birth.st_mtim);
}

/// From the boot to this process's start. Zero where /proc does not say.
nanoseconds start_since_boot() {
  std::array<char, 1024> text{};
  const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return {};
  }
  const ssize_t size = read(file, text.data(), text.size());
  close(file);
  std::string_view fields(text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  // The second field is a name in parentheses, which may hold anything.
  constexpr int start_time_field = 22;
  fields.remove_prefix(fields.rfind(')') + 1);
  for (int field = 2; field < start_time_field; ++field) {
    fields.remove_prefix(fields.find(' ') + 1);
  }
  std::int64_t ticks = 0;
  std::from_chars(fields.data(), fields.data() + fields.size(), ticks);
  return nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK) * ticks;
}

bool is_older_than_process(const struct stat& status) {
  // Some file systems keep whole seconds, and none reads the exact clock.
  constexpr std::chrono::seconds coarseness(2);
  const nanoseconds boot = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME);
  return since_epoch(status.st_mtim) + coarseness < boot + start_since_boot();
}

bool is_open_elsewhere(int ours, const struct stat& status) {
  // A JIT opens its map early, and a process may be allowed a billion descriptors.
  constexpr int descriptors_searched = 1024;
  for (int descriptor = 0; descriptor < descriptors_searched; ++descriptor) {
    struct stat other{};
    if (descriptor != ours && fstat(descriptor, &other) == 0 && is_same_file(other, status)) {
      return true;
    }
  }
  return false;
}

} // namespace

std::array<char, 32> perf_map_path() {
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/tmp/perf-%d.map", static_cast<int>(getpid()));
  return path;
}

void watch_for_stale_perf_maps() {
  // A shared library may be loaded long after another JIT has begun.
  if (is_part_of_executable()) {
    note_map_at_birth();
  }
  pthread_atfork(nullptr, nullptr, note_map_at_birth);
}

bool is_stale_perf_map(int descriptor, const struct stat& status) {
  return status.st_size != 0 && (is_as_at_birth(status) || is_older_than_process(status)) &&
         !is_open_elsewhere(descriptor, status);
}

} // namespace jitrig::emit
