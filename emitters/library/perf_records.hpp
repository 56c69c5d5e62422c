// What perf is told of a function: a line of its map, or records of a jitdump.
#pragma once

#include "targets/abi.hpp"

#include <jitrig/emit.hpp>

namespace jitrig::emit {

std::string perf_map_line(const Abi& abi, const Function& function);

/// Who writes a record, and when by the monotonic clock.
struct JitdumpStamp {
  std::uint32_t process = 0;
  std::uint32_t thread = 0;
  std::uint64_t nanoseconds = 0;
};

Bytes jitdump_header(const Abi& abi, const JitdumpStamp& stamp);

/// Replaces `tables` with the function's .eh_frame and .eh_frame_hdr, for the place where perf puts
/// them. It is empty for a function without rows.
Error write_jitdump_tables(const Abi& abi, const Function& function, Bytes& tables);

/// Appends the function's lines, its tables and then its load. No two loads may share an `index`.
Error append_jitdump_records(const Abi& abi, const Function& function, ByteView code,
                             std::string_view directory, const JitdumpStamp& stamp,
                             std::uint64_t index, Bytes& records);

} // namespace jitrig::emit
