#pragma once

#include "targets/bytes.hpp"

#include <filesystem>
#include <map>
#include <optional>

namespace jitrig {

struct PerfFrame {
  Address address = 0;  ///< In the process.
  std::string symbol{}; ///< Empty where perf has none.
  std::string file{};
};

struct PerfAnswers {
  /// By the sample's number; the sampled instruction first.
  std::map<std::uint64_t, std::vector<PerfFrame>> stacks{};
  bool can_unwind = true; ///< The target at all.
};

/// The installed perf. It reads no configuration, and writes only in `folder`. Its functions throw
/// `Error` when it fails.
class PerfTool {
public:
  PerfTool(std::filesystem::path program, std::filesystem::path folder)
      : program_(std::move(program)), folder_(std::move(folder)) {}

  /// Has `perf inject --jit` make files of what the jitdumps say. The others read its output.
  void inject(const std::filesystem::path& data) const;
  PerfAnswers unwind() const;
  /// "FILE:LINE" by the sample's number, for the samples in these files.
  std::map<std::uint64_t, std::string> lines_in(const std::vector<std::string>& files) const;

private:
  struct Output {
    std::string text{};
    std::string complaints{};
  };

  Output run(std::vector<std::string> arguments) const;

  std::filesystem::path program_;
  std::filesystem::path folder_;
};

} // namespace jitrig
