#include "harness/plugin/descriptors.hpp"

#include "harness/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <future>

namespace jitrig {
namespace {

/// A file, and its debug file.
constexpr int descriptors_wanted = 2;

bool has_free_descriptors(std::size_t count) {
  std::vector<FileDescriptor> trials(count);
  for (FileDescriptor& trial : trials) {
    trial = FileDescriptor(open("/", O_PATH | O_CLOEXEC));
  }
  return std::ranges::all_of(trials, &FileDescriptor::is_open);
}

/// High numbers make the kernel's table large, and every `fork` slow.
int end_of_usual_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, FD_SETSIZE));
}

} // namespace

void hide(jitrig_hidden role, int file) {
  int& hidden = hidden_descriptors.at(role);
  for (int lowest = end_of_usual_descriptors() - 1; hidden < 0 && file >= 0 && lowest >= 0;
       --lowest) {
    hidden = fcntl(file, F_DUPFD_CLOEXEC, lowest);
  }
}

std::string reach_from_jitrigs_root(const std::string& path) {
  const int root = hidden_descriptors[JITRIG_HIDDEN_ROOT];
  return root < 0 ? path : fmt::format("/proc/self/fd/{}{}", root, path);
}

void make_room_for_exec() {
  constexpr std::size_t passed_on_at_most = 8;
  for (int file = end_of_usual_descriptors() - 1;
       file > STDERR_FILENO && !has_free_descriptors(passed_on_at_most); --file) {
    if (fcntl(file, F_GETFD) == FD_CLOEXEC && std::ranges::count(hidden_descriptors, file) == 0) {
      close(file);
    }
  }
}

std::string path_of_descriptor(int file) {
  // The process's own root may have no /proc.
  const int root = hidden_descriptors[JITRIG_HIDDEN_ROOT];
  const std::string link = fmt::format("{}/proc/thread-self/fd/{}", root < 0 ? "" : ".", file);
  std::array<char, PATH_MAX> path{};
  const ssize_t size = readlinkat(root, link.c_str(), path.data(), path.size());
  return {path.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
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
  if (has_free_descriptors(descriptors_wanted)) {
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
