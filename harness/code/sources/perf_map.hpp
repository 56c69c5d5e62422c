// /tmp/perf-PID.map: a line for each function, with its start and size in hex, and then its name.
#pragma once

#include "harness/code/sources/source.hpp"

namespace jitrig {

constexpr std::size_t max_perf_map_line = 1U << 20U;

class PerfMap final : public PerfFile {
public:
  using PerfFile::PerfFile;

  Publications read(ByteView bytes, bool is_all) override;

private:
  void read_line(std::string_view line, Publications& publications);
  void refuse_line(std::string_view cause);

  std::uint64_t lines_ = 0;
};

} // namespace jitrig
