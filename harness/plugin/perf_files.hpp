#pragma once

#include "harness/code/sources/jitdump.hpp"
#include "harness/code/sources/perf_map.hpp"
#include "harness/oracle/scribe.hpp"
#include "harness/plugin/descriptors.hpp"

#include <sys/stat.h>

#include <atomic>

namespace jitrig {

/// Passes on what a process adds to its jitdumps and its perf map. It reads the files themselves,
/// so it does not matter how they are written. The oracle takes no notice of them, so that what it
/// sees cannot depend on when they are flushed. It is used under the lock.
class PerfFiles {
public:
  /// What it needs of its process.
  struct Process {
    std::function<void(Origin)> on_followed{};
    std::function<bool(Address)> is_in_data_file{};
  };

  PerfFiles(const Abi& abi, const CodeMap& code, Scribe& scribe, Process process);

  // These two need no lock.
  static bool is_perfs_name(std::string_view path);
  bool may_follow(int file) const {
    return (descriptors_.load(std::memory_order_relaxed) & bit_of(file)) != 0;
  }

  void note_open(int file);
  void note_executable_mapping(int file);
  /// Reads what has been added to them.
  void catch_up(Memory& memory);
  /// The process writes no more.
  void finish(Memory& memory);
  /// In the child. perf looks for its map under its own number, but takes its records from any
  /// jitdump.
  void note_fork();

private:
  struct Followed {
    Id id = 0;
    Id process = 0; ///< That opened it.
    std::string path{};
    FileIdentity identity{};
    int descriptor = -1;
    std::uint64_t start = 0; ///< What a map held before is of an earlier process.
    std::uint64_t size = 0;  ///< When it was last read.
    bool is_mapped = false;
    // One of the two.
    std::unique_ptr<Jitdump> jitdump{};
    std::unique_ptr<PerfMap> map{};

    PerfFile& reader() const { return jitdump ? static_cast<PerfFile&>(*jitdump) : *map; }
  };

  static std::uint64_t bit_of(int file) {
    return std::uint64_t{1} << (static_cast<unsigned>(file) % 64);
  }
  Followed* find(int file);
  Followed& follow(Followed* known, const std::string& path, const struct stat& status);
  void look_for_map();
  std::optional<Bytes> read_news(Followed& file, bool is_all);
  void pass_on(Followed& file, bool is_all, Memory& memory);

  const Abi& abi_;
  const CodeMap& code_;
  Scribe& scribe_;
  Process process_;
  std::string map_path_;  ///< Where perf looks for this process's map.
  std::string stale_map_; ///< The stamp of what an earlier process left there.
  std::vector<Followed> files_;
  std::atomic<std::uint64_t> descriptors_ = 0;
};

} // namespace jitrig
