// How time grows with the size of one object: its sections, and the rows of one FDE.

#include "benchmarks/benchmark.hpp"

#include <fmt/format.h>

namespace jitrig::benchmark {
namespace {

/// `shape` is an argument of programs/large_object.c.
void measure_object_growth(const Bench& bench, const std::string& shape, std::uint64_t full_size) {
  const std::string program = bench.file("large_object");
  bench.time_command({require_program("gcc"), "-O1",
                      std::string("-I") + JITRIG_SOURCE_DIR + "/emitters/library/include",
                      program_source("large_object.c"),
                      jitrig_path().parent_path() / "libjitrig-emit.a", "-lstdc++", "-o", program});
  const auto lint = [&](std::uint64_t count) {
    const std::string stem = bench.file(fmt::format("{}-{}", shape, count));
    bench.time_command({program, shape, std::to_string(count), stem});
    return [&bench, stem] {
      return bench.time_command({jitrig_path(), "dump", "--lint", stem + ".elf"});
    };
  };
  const auto check = [&](std::uint64_t count) {
    return [&, count] {
      return bench.time_jitrig({"check", "--", program, shape, std::to_string(count)});
    };
  };
  const std::uint64_t count = bench.scaled(full_size);
  const auto report = [&](std::string_view command, const Timing& small, const Timing& large) {
    bench.report(fmt::format("`{}` of one object with {} {}: time", command, count, shape),
                 fmt::format("{:.3f} s", large.seconds),
                 fmt::format("a tenth, {:.3f} s", small.seconds), large.seconds / small.seconds,
                 {Goal::Bound::at_most, 12});
  };
  const auto [small_lint, large_lint, small_check, large_check] =
      bench.medians(lint(count / 10), lint(count), check(count / 10), check(count));
  report("dump --lint", small_lint, large_lint);
  report("check", small_check, large_check);
}

} // namespace

void many_sections(const Bench& bench) { measure_object_growth(bench, "sections", 60'000); }

void many_rows(const Bench& bench) { measure_object_growth(bench, "rows", 100'000); }

} // namespace jitrig::benchmark
