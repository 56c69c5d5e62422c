#include "emitters/library/perf_files.hpp"

#include "emitters/library/perf_records.hpp"
#include "emitters/library/process_locks.hpp"
#include "emitters/library/record_file.hpp"
#include "emitters/library/stale_perf_map.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace jitrig::emit {
namespace {

struct OwnFiles {
  RecordFile map{};
  RecordFile jitdump{};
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

/// Another JIT in the process may be adding to it too.
Error open_perf_map() {
  const std::string path = perf_map_path().data();
  const int descriptor = open(path.c_str(), RecordFile::open_flags | O_CREAT, 0600);
  if (descriptor < 0) {
    return file_error(path);
  }
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      status.st_nlink != 1) {
    close(descriptor);
    return {ErrorCode::unsupported,
            "cannot write " + path + ": it is not a plain file of this user's"};
  }
  const int emptied = is_stale_perf_map(descriptor, status) ? ftruncate(descriptor, 0) : 0;
  if (emptied != 0) {
    Error error = file_error(path);
    close(descriptor);
    return error;
  }
  return own_files.map.adopt(descriptor, path, PROT_NONE) ? Error{} : file_error(path);
}

Error open_jitdump(const Abi& abi) {
  const char* chosen = secure_getenv("JITDUMPDIR");
  std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const std::string name = "/jit-" + std::to_string(getpid()) + ".dump";
  const auto create = [&] {
    return open((folder + name).c_str(), RecordFile::open_flags | O_CREAT | O_EXCL, 0600);
  };
  int descriptor = create();
  // That one may be another JIT's. perf finds ours wherever it is.
  if (descriptor < 0 && errno == EEXIST &&
      mkdtemp((folder += "/jitrig-XXXXXX").data()) != nullptr) {
    descriptor = create();
  }
  const std::string path = folder + name;
  if (descriptor < 0) {
    return file_error(path);
  }
  const Bytes header = jitdump_header(abi, stamp_now());
  // perf learns of the file from an executable mapping.
  const bool is_adopted = own_files.jitdump.adopt(descriptor, path, PROT_READ | PROT_EXEC);
  const bool is_begun = is_adopted && own_files.jitdump.append(header.data(), header.size());
  if (is_begun) {
    return {};
  }
  Error error = file_error(path);
  unlink(path.c_str());
  if (is_adopted) {
    own_files.jitdump.abandon();
  }
  return error;
}

Error add_to_perf_map(const Abi& abi, std::span<const Function> functions) {
  std::string lines;
  for (const Function& function : functions) {
    lines += perf_map_line(abi, function);
  }
  if (Error error = own_files.map.regain() ? Error{} : open_perf_map()) {
    return error;
  }
  return own_files.map.append(lines.data(), lines.size()) ? Error{} : file_error("the perf map");
}

Error add_to_jitdump(const Abi& abi, std::span<const Function> functions, const Options& options) {
  if (Error error = own_files.jitdump.regain() ? Error{} : open_jitdump(abi)) {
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
  return own_files.jitdump.append(records.data(), records.size()) ? Error{}
                                                                  : file_error("the jitdump");
}

} // namespace

Error tell_perf(const Abi& abi, std::span<const Function> functions, const Options& options) {
  if (!options.writes_perf_map && !options.writes_jitdump) {
    return {};
  }
  const std::lock_guard lock(change_mutex);
  Error error = options.writes_jitdump ? add_to_jitdump(abi, functions, options) : Error{};
  return error || !options.writes_perf_map ? error : add_to_perf_map(abi, functions);
}

} // namespace jitrig::emit
