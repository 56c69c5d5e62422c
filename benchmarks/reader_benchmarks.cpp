// How fast real readers are asked.

#include "benchmarks/benchmark.hpp"
#include "harness/support/error.hpp"

#include <fmt/core.h>

#include <regex>

namespace jitrig::benchmark {
namespace {

/// Checks all of Ninja as it plans a small build, and reports the samples for each second that the
/// reader adds.
void time_reader(const Bench& bench, const std::string& what, std::vector<std::string> options,
                 double goal) {
  write_file(bench.file("build.ninja"),
             std::string_view("rule r\n  command = touch $out\nbuild a: r\nbuild b: r a\n"));
  const std::string work = bench.scaled(100) == 1 ? "--version" : "-n";
  const auto check = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"check", "--module", "ninja"});
    arguments.insert(arguments.end(),
                     {"--", require_program("ninja"), "-f", bench.file("build.ninja"), work});
    return arguments;
  };
  std::vector<std::string> counted_run = check(options);
  counted_run.insert(counted_run.begin() + 1, {"--json", bench.file("readings.json")});
  counted_run.insert(counted_run.begin(), jitrig_path());
  bench.time_command(counted_run, 1);
  const std::string report = read_text_file(bench.file("readings.json"));
  const std::size_t start = report.find("agrees with execution");
  std::smatch count;
  const std::string sentence = report.substr(std::min(start, report.size()), 80);
  if (!std::regex_search(sentence, count, std::regex(" of ([0-9]+) "))) {
    throw Error(what + ": the reader agreed with no sample");
  }
  const auto [alone, asked] =
      bench.medians([&] { return bench.time_jitrig(check({}), true); },
                    [&] { return bench.time_jitrig(check(options), true); });
  bench.report(what, fmt::format("{} in {:.2f} s", count.str(1), asked.seconds),
               fmt::format("Without, {:.2f} s", alone.seconds),
               std::stod(count.str(1)) / (asked.seconds - alone.seconds),
               {Goal::Bound::at_least, goal, "a second"});
}

} // namespace

void walks(const Bench& bench) {
  time_reader(bench, "Walks by nongnu libunwind",
              {"--walker", "unw_backtrace", "--env", "LD_PRELOAD=libunwind.so.8"}, 1000);
  time_reader(bench, "Walks by glibc's `backtrace`", {"--walker", "backtrace"}, 1000);
}

void lockstep(const Bench& bench) {
  time_reader(bench, "Stops of GDB in lockstep", {"--lockstep"}, 100);
}

} // namespace jitrig::benchmark
