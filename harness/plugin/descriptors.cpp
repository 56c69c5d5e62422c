#include "harness/plugin/descriptors.hpp"

#include "harness/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>

namespace jitrig {
namespace {

/// A file, and its debug file.
constexpr int descriptors_wanted = 2;

bool has_free_descriptors() {
  std::array<FileDescriptor, descriptors_wanted> trials;
  for (FileDescriptor& trial : trials) {
    trial = FileDescriptor(open("/", O_PATH | O_CLOEXEC));
  }
  return std::ranges::all_of(trials, &FileDescriptor::is_open);
}

} // namespace

std::string path_of_descriptor(int file) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/thread-self/fd/{}", file), ignored);
}

void replace_inherited_descriptors() {
  std::vector<int> inherited;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  // The listing's own is closed by now.
  std::erase_if(inherited, [](int file) { return fcntl(file, F_GETFD) < 0; });
  std::array<int, 2> ends{-1, -1};
  const bool has_pipe = pipe2(ends.data(), O_NONBLOCK) == 0;
  for (const int file : inherited) {
    struct stat status{};
    const bool is_read = (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY;
    const bool is_file = is_read && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    const FileDescriptor again(
        is_file ? open(fmt::format("/proc/self/fd/{}", file).c_str(), O_RDONLY) : -1);
    if (again.is_open()) {
      lseek(again.get(), lseek(file, 0, SEEK_CUR), SEEK_SET);
      dup2(again.get(), file);
    } else if (has_pipe) {
      dup2(ends[is_read ? 0 : 1], file);
    } else {
      close(file);
    }
  }
}

void with_free_descriptors(int needed, const std::function<void()>& work) {
  if (has_free_descriptors()) {
    work();
    return;
  }
  // QEMU's signal handlers can run only on the program's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::future<void> done = std::async(std::launch::async, [&] {
    if (unshare(CLONE_FILES) != 0) {
      throw_system_error("no descriptor is free");
    }
    for (int file = 0; file <= descriptors_wanted; ++file) {
      if (file != needed) {
        close(file);
      }
    }
    work();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  done.get();
}

} // namespace jitrig
