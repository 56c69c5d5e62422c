// What `check` costs where most of a command runs natively, beside the same command alone.

#include "benchmarks/benchmark.hpp"

#include <fmt/format.h>

namespace jitrig::benchmark {
namespace {

void compare_with_native(const Bench& bench, const std::string& what,
                         std::vector<std::string> options, const std::vector<std::string>& command,
                         double times) {
  options.insert(options.end(), command.begin(), command.end());
  const auto [alone, checked] = bench.medians([&] { return bench.time_command(command); },
                                              [&] { return bench.time_jitrig(options, true); });
  bench.report(what + ": CPU time", fmt::format("{:.2f} s", checked.cpu_seconds),
               fmt::format("Native, {:.2f} s", alone.cpu_seconds),
               checked.cpu_seconds / alone.cpu_seconds, {Goal::Bound::at_most, times});
}

} // namespace

void wrapped_build(const Bench& bench) {
  write_file(bench.file("mixed.c"),
             read_text_file(program_source("mixed.c")) + "int main(void) { mixed(1); }\n");
  write_file(bench.file("CMakeLists.txt"), std::string_view(R"(
cmake_minimum_required(VERSION 3.16)
project(mixed C)
enable_testing()
add_executable(mixed_test mixed.c)
add_test(NAME mixed COMMAND mixed_test)
)"));
  compare_with_native(bench, "cmake, make and ctest, with `--emulate`",
                      {"check", "--emulate", "mixed_test", "--function", "mixed", "--"},
                      {"sh", "-ec",
                       R"(cd "$0"; rm -rf b; cmake -B b; make -C b; ctest --test-dir b)",
                       bench.file("")},
                      1.5);
}

void native_engine(const Bench& bench) {
  write_file(bench.file("outside.c"),
             fmt::format("{}__attribute__((noipa)) int chosen(void) {{ return 0; }}\n"
                         "int main(void) {{ mixed({}); return chosen(); }}\n",
                         read_text_file(program_source("mixed.c")), bench.scaled(100'000)));
  bench.time_command(
      {require_program("gcc"), "-O2", bench.file("outside.c"), "-o", bench.file("outside")});
  compare_with_native(bench, "`--engine native`, outside the chosen code",
                      {"check", "--engine", "native", "--function", "chosen", "--"},
                      {bench.file("outside")}, 1.1);
}

} // namespace jitrig::benchmark
