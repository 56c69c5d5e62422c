#include "harness/unwind/trace.hpp"

#include "harness/support/error.hpp"
#include "harness/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace jitrig {
namespace {

struct TraceCategory {
  char letter;
  std::string_view meaning;
};

/// In the order of `Trace`.
constexpr std::array<TraceCategory, 8> trace_categories{{
    {'i', "the unwind information, in hex and decoded"},
    {'t', "the search of the tables"},
    {'b', "rows as they are built, marking the one that holds the PC"},
    {'r', "where each register is"},
    {'s', "steps from a frame to its caller"},
    {'c', "the register context"},
    {'C', "memory reads"},
    {'L', "address look-ups"},
}};

std::function<void(std::string_view)> trace_sink;

} // namespace

void trace(Trace category, std::string_view text) {
  if (text.ends_with('\n')) {
    text.remove_suffix(1);
  }
  const char letter = trace_categories[static_cast<std::size_t>(category)].letter;
  for (const std::string_view part : split(text, '\n')) {
    const std::string line = fmt::format("[{}] {}\n", letter, printable(part));
    if (trace_sink) {
      trace_sink(line);
    } else {
      std::fputs(line.c_str(), stderr);
    }
  }
}

bool set_tracing(std::string_view letters) {
  std::uint32_t categories = 0;
  for (const char letter : letters) {
    const auto* found = std::ranges::find(trace_categories, letter, &TraceCategory::letter);
    if (found != trace_categories.end()) {
      categories |= 1U << (found - trace_categories.begin());
    } else if (letter != '?') {
      throw Error(fmt::format("unknown trace letter '{}' in '{}'\n{}", printable({&letter, 1}),
                              printable(letters), trim(trace_help())));
    }
  }
  traced_categories = categories;
  return letters.find('?') == std::string_view::npos;
}

std::string trace_help() {
  std::string help = "Letters for --trace and JITRIG_TRACE:\n";
  for (const TraceCategory& category : trace_categories) {
    help += fmt::format("  {}  {}\n", category.letter, category.meaning);
  }
  return help + "  ?  this help\n";
}

void set_trace_sink(std::function<void(std::string_view line)> sink) {
  trace_sink = std::move(sink);
}

} // namespace jitrig
