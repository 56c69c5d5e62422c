#pragma once

#include "harness/oracle/oracle.hpp"

#include <atomic>
#include <sys/types.h>

namespace jitrig {

/// Follows the jitdumps and the perf map that a process writes. It reads the files themselves, so
/// it does not matter how they are written. It is used under the lock.
class PerfFiles {
public:
  explicit PerfFiles(Oracle& oracle) : oracle_(oracle) {}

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
  /// In the child, whose files have its own number.
  void forget_all() { files_.clear(); }

private:
  struct Followed {
    std::string path{};
    std::pair<dev_t, ino_t> identity{};
    int descriptor = -1;
    std::uint64_t start = 0; ///< What a map held before is of an earlier process.
    std::uint64_t size = 0;  ///< When it was last read.
    bool is_mapped = false;
    bool is_jitdump = false;
    std::unique_ptr<PerfFile> reader{};
  };

  static std::uint64_t bit_of(int file) {
    return std::uint64_t{1} << (static_cast<unsigned>(file) % 64);
  }
  Followed* find(int file);
  void read(Followed& file, bool is_all, Memory& memory);

  Oracle& oracle_;
  std::vector<Followed> files_;
  std::atomic<std::uint64_t> descriptors_ = 0;
};

} // namespace jitrig
