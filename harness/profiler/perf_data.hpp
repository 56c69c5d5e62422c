// The perf.data that `perf record -k mono --call-graph dwarf` would have written.
//
// https://github.com/torvalds/linux/blob/master/tools/perf/Documentation/perf.data-file-format.txt
#pragma once

#include "harness/relay/messages.hpp"
#include "harness/support/files.hpp"

#include <fstream>

namespace jitrig {

class PerfData {
public:
  /// The ABI must have `PerfRegisters`. All of its functions throw `Error` if they cannot write.
  PerfData(const Abi& abi, std::filesystem::path path);

  void add_exec(std::uint32_t pid, Time time);
  void add_fork(std::uint32_t pid, std::uint32_t parent, Time time);
  void add_mapping(std::uint32_t pid, const message::Mapped& mapping);
  /// `perf script` gives `number` back as the sample's period.
  void add_sample(std::uint32_t pid, const message::Profiled& sample, std::uint64_t number);
  void close();

private:
  void write_record(std::uint32_t type, std::uint16_t flags, Bytes body);
  void write_with_identity(std::uint32_t type, std::uint16_t flags, Bytes body, std::uint32_t pid,
                           Time time);
  void write(ByteView bytes);

  const Abi& abi_;
  std::filesystem::path path_;
  std::ofstream file_;
  std::uint64_t data_size_ = 0;
};

} // namespace jitrig
