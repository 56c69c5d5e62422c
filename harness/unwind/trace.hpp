#pragma once

// What `--trace` and JITRIG_TRACE turn on. Use it as
//   if (tracing(Trace::steps)) { trace(Trace::steps, fmt::format(...)); }

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace jitrig {

enum class Trace : std::uint8_t {
  unwind_info,  ///< i
  table_search, ///< t
  row_building, ///< b
  registers,    ///< r
  steps,        ///< s
  context,      ///< c
  memory_reads, ///< C
  lookups,      ///< L
};

/// One bit for each category. Set before any thread starts.
inline std::uint32_t traced_categories = 0;

inline bool tracing(Trace category) {
  return __builtin_expect((traced_categories >> static_cast<unsigned>(category)) & 1U, 0) != 0;
}

/// Writes each line of `text` to standard error, after the category's letter.
void trace(Trace category, std::string_view text);

/// Turns on exactly these categories. Returns false when the letters ask for `trace_help`. Throws
/// `Error` for an unknown letter.
bool set_tracing(std::string_view letters);
std::string trace_help();

/// Sends the lines elsewhere; an empty function restores standard error.
void set_trace_sink(std::function<void(std::string_view line)> sink);

} // namespace jitrig
