#include "harness/plugin/descriptors.hpp"

#include "harness/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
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
