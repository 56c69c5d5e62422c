// How time and memory grow with the work. Each is done at its full size and at a tenth.

#include "benchmarks/benchmark.hpp"
#include "harness/relay/program.hpp"

#include <fmt/format.h>
#include <jitrig/emit.h>

#include <cmath>

namespace jitrig::benchmark {
namespace {

using enum Goal::Bound;
using Command = std::vector<std::string>;

/// Of programs/NAME.c, with the emitter library.
std::string build(const Bench& bench, const std::string& name) {
  std::string program = bench.file(name);
  bench.time_command({require_program("gcc"), "-O1",
                      std::string("-I") + JITRIG_SOURCE_DIR + "/emitters/library/include",
                      program_source(name + ".c"), jitrig_path().parent_path() / "libjitrig-emit.a",
                      "-lstdc++", "-o", program});
  return program;
}

/// The program's first argument is the amount of work.
struct Work {
  std::string what{}; ///< Follows the amount.
  std::uint64_t amount = 0;
  std::string program{};
  std::string argument{};
  Command choice{};
  /// Of the largest process. Without it, time is compared with QEMU's.
  double max_megabytes = 0;
};

void measure_growth(const Bench& bench, const Work& work) {
  const std::uint64_t amount = bench.scaled(work.amount);
  const Command wrapper{require_program("env"), "JITDUMPDIR=" + bench.file("").string()};
  const auto check = [&](std::uint64_t count) {
    Command arguments{"check"};
    std::ranges::copy(work.choice, std::back_inserter(arguments));
    arguments.insert(arguments.end(), {"--", work.program, std::to_string(count), work.argument});
    return [&, arguments] { return bench.time_jitrig(arguments, true, wrapper); };
  };
  const std::string qemu = require_program(
      our_qemu(*find_target("x86_64"), jitrig_path().parent_path() / "bundled-qemu"));
  const auto [few, many, alone] = bench.medians(check(amount / 10), check(amount), [&] {
    return bench.time_command(
        {wrapper[0], wrapper[1], qemu, work.program, std::to_string(amount), work.argument});
  });

  const std::string what = fmt::format("{} {}", amount, work.what);
  const std::string seconds = fmt::format("{:.2f} s", many.seconds);
  bench.report(what + ": time", seconds, fmt::format("a tenth, {:.2f} s", few.seconds),
               many.seconds / few.seconds, {at_most, 12});
  if (work.max_megabytes == 0) {
    bench.report(what + ": time beside QEMU", seconds, fmt::format("QEMU, {:.2f} s", alone.seconds),
                 many.seconds, {at_most, std::max(10.0, std::floor(4 * alone.seconds)), "s"});
    return;
  }
  bench.report(what + ": memory", fmt::format("{:.0f} MB", many.megabytes),
               fmt::format("a tenth, {:.0f} MB; QEMU, {:.0f} MB", few.megabytes, alone.megabytes),
               many.megabytes, {at_most, work.max_megabytes, "MB"});
}

/// `shape` is an argument of programs/large_object.c.
void measure_object_growth(const Bench& bench, const std::string& shape, std::uint64_t full_size) {
  const std::string program = build(bench, "large_object");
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
                 {at_most, 12});
  };
  const auto [small_lint, large_lint, small_check, large_check] =
      bench.medians(lint(count / 10), lint(count), check(count / 10), check(count));
  report("dump --lint", small_lint, large_lint);
  report("check", small_check, large_check);
}

} // namespace

void one_address(const Bench& bench) {
  const std::string program = build(bench, "churn");
  measure_growth(bench, {"functions at one address, published two ways", 100'000, program,
                         std::to_string(JITRIG_JITDUMP)});
  measure_growth(bench, {"functions at one address, registered", 100'000, program, "0"});
}

void reloads(const Bench& bench) {
  const std::string library = bench.file("reloaded.so");
  bench.time_command({require_program("gcc"), "-O1", "-shared", "-fPIC", "-DLIBRARY",
                      program_source("reload.c"), "-o", library});
  measure_growth(
      bench,
      {"loads of one library", 10'000, build(bench, "reload"), library, {"--function", "work"}});
}

void many_published(const Bench& bench) {
  measure_growth(bench, {"live functions, published two ways",
                         100'000,
                         build(bench, "published"),
                         std::to_string(JITRIG_JITDUMP),
                         {},
                         400});
}

void abandoned_fibers(const Bench& bench) {
  const std::string program = build(bench, "abandoned");
  for (const std::string how : {"unmapped", "reused"}) {
    measure_growth(bench, {fmt::format("abandoned fibers, on {} stacks", how),
                           1'000'000,
                           program,
                           how,
                           {"--function", "fiber"},
                           100});
  }
}

void many_sections(const Bench& bench) { measure_object_growth(bench, "sections", 60'000); }

void many_rows(const Bench& bench) { measure_object_growth(bench, "rows", 100'000); }

} // namespace jitrig::benchmark
