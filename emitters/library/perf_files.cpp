#include "emitters/library/perf_files.hpp"

#include "emitters/library/perf_records.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <mutex>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace jitrig::emit {
namespace {

/// A forked child opens its own.
struct OwnFile {
  int descriptor = -1;
  pid_t process = 0;

  bool is_open() const { return descriptor >= 0 && process == getpid(); }
};

struct OwnFiles {
  std::mutex mutex{};
  OwnFile map{};
  OwnFile jitdump{};
  std::uint64_t loads = 0;
};

constinit OwnFiles own_files{};

Error file_error(const std::string& what) {
  return {ErrorCode::unsupported, "cannot write " + what + ": " + std::strerror(errno)};
}

JitdumpStamp stamp_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return {static_cast<std::uint32_t>(getpid()), static_cast<std::uint32_t>(syscall(SYS_gettid)),
          static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 +
              static_cast<std::uint64_t>(now.tv_nsec)};
}

/// All of it or none, so that later records are not lost behind half of one.
bool append_whole(int descriptor, const void* bytes, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = write(descriptor, static_cast<const char*>(bytes) + done, size - done);
    if (count < 0 && errno != EINTR) {
      const int cause = errno;
      [[maybe_unused]] const int ignored =
          done != 0
              ? ftruncate(descriptor, lseek(descriptor, 0, SEEK_CUR) - static_cast<off_t>(done))
              : 0;
      errno = cause;
      return false;
    }
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

/// Another JIT in the process may be adding to it too.
Error open_perf_map() {
  const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  const int descriptor =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    return file_error(path);
  }
  if (struct stat status{}; fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
                            status.st_uid != geteuid() || status.st_nlink != 1) {
    close(descriptor);
    return {ErrorCode::unsupported,
            "cannot write " + path + ": it is not a plain file of this user's"};
  }
  own_files.map = {descriptor, getpid()};
  return {};
}

Error open_jitdump(const Abi& abi) {
  const char* chosen = secure_getenv("JITDUMPDIR");
  std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const std::string name = "/jit-" + std::to_string(getpid()) + ".dump";
  const auto create = [&] {
    return open((folder + name).c_str(), O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  };
  int descriptor = create();
  // That one may be another JIT's. perf finds ours wherever it is.
  if (descriptor < 0 && errno == EEXIST &&
      mkdtemp((folder += "/jitrig-XXXXXX").data()) != nullptr) {
    descriptor = create();
  }
  const Bytes header = jitdump_header(abi, stamp_now());
  // perf learns of the file from this mapping.
  if (descriptor < 0 || !append_whole(descriptor, header.data(), header.size()) ||
      mmap(nullptr, header.size(), PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0) ==
          MAP_FAILED) {
    Error error = file_error(folder + name);
    if (descriptor >= 0) {
      unlink((folder + name).c_str());
      close(descriptor);
    }
    return error;
  }
  own_files.jitdump = {descriptor, getpid()};
  return {};
}

Error add_to_perf_map(const Abi& abi, std::span<const Function> functions) {
  std::string lines;
  for (const Function& function : functions) {
    lines += perf_map_line(abi, function);
  }
  if (Error error = own_files.map.is_open() ? Error{} : open_perf_map()) {
    return error;
  }
  return append_whole(own_files.map.descriptor, lines.data(), lines.size())
             ? Error{}
             : file_error("the perf map");
}

Error add_to_jitdump(const Abi& abi, std::span<const Function> functions, const Options& options) {
  if (Error error = own_files.jitdump.is_open() ? Error{} : open_jitdump(abi)) {
    return error;
  }
  // A function's table may reach over the next one's code, so that must be loaded later.
  std::vector<const Function*> ascending;
  ascending.reserve(functions.size());
  for (const Function& function : functions) {
    ascending.push_back(&function);
  }
  std::ranges::sort(ascending, {}, &Function::address);
  Bytes records;
  for (const Function* function : ascending) {
    const ByteView code(reinterpret_cast<const std::uint8_t*>(
                            static_cast<std::uintptr_t>(abi.without_mode(function->address))),
                        static_cast<std::size_t>(function->size));
    if (Error error = append_jitdump_records(abi, *function, code, options.directory, stamp_now(),
                                             ++own_files.loads, records)) {
      return error;
    }
  }
  return append_whole(own_files.jitdump.descriptor, records.data(), records.size())
             ? Error{}
             : file_error("the jitdump");
}

} // namespace

Error tell_perf(const Abi& abi, std::span<const Function> functions, const Options& options) {
  if (!options.writes_perf_map && !options.writes_jitdump) {
    return {};
  }
  const std::lock_guard lock(own_files.mutex);
  Error error = options.writes_jitdump ? add_to_jitdump(abi, functions, options) : Error{};
  return error || !options.writes_perf_map ? error : add_to_perf_map(abi, functions);
}

} // namespace jitrig::emit
