// `--profiler perf`, and the model of perf held to it.

#include "testing/oracle/shell.hpp"

namespace jitrig {
namespace {

class PerfShell : public testing::Shell {
public:
  PerfShell() { must("gcc -O1 -w $SOURCES/perf_records.c -o p"); }

  /// The program prints the name of any map that it leaves in /tmp.
  void check(int status, const std::string& arguments, const std::string& says) const {
    expect(status,
           "jitrig check " + arguments + " > map; status=$?; xargs rm -f < map; exit $status",
           says);
  }
};

} // namespace

TEST_CASE("the real perf gives the names, lines and callers of right records") {
  const std::string twist = GENERATE("right", "map", "map-renamed");
  const PerfShell shell;
  shell.check(0, "--profiler perf --require perf -- ./p " + twist,
              "confirmed: perf agrees with execution in 10 of 10 samples");
  shell.expect(1, "ls | grep jitted");
}

TEST_CASE("each record that the model says perf loses, the real one does") {
  const std::string twist = GENERATE("wall-clock", "no-search-table", "table-unmapped", "no-pid",
                                     "other-name", "closed", "table-overlaid", "code-overlaid",
                                     "map-elsewhere", "map-short-name", "map-of-memfd");
  const PerfShell shell;
  shell.check(1, "-- ./p " + twist, "breaks perf");
  shell.check(1, "--profiler perf -- ./p " + twist, "= confirmed: perf ");
}

TEST_CASE("a jitdump's line records come in order, and its clock is the one that it says") {
  const PerfShell shell;
  shell.check(1, "-- ./p lines-of-another",
              "the line record just before its load is for other code");
  shell.check(1, "-- ./p cycles-flag", "its stamps count the CPU's cycles");
}

TEST_CASE("a perf that gives a wrong name, line or caller is blamed") {
  const auto [edit, says] = GENERATE(table<std::string, std::string>(
      {{"s/ second / other /", "perf does not give the function's name"},
       {"s/abc.txt:11/abc.txt:99/", "perf does not give the instruction's line"},
       {"/ main /d", "perf loses the caller, though the table is right"}}));
  const PerfShell shell;
  write_file(shell.folder() / "faulty", fmt::format("#!/bin/sh\nperf \"$@\" | sed '{}'\n", edit),
             FileMode::executable);
  shell.check(1, "--profiler perf --perf ./faulty -- ./p right",
              "error[profiler-misread]: " + says);
}

TEST_CASE("a target that the installed perf cannot unwind is unchecked, by name") {
  const auto [triple, target] =
      GENERATE(table<std::string, std::string>({{"aarch64-linux-gnu", "aarch64"},
                                                {"i686-linux-gnu", "i386"},
                                                {"s390x-linux-gnu", "s390x"}}));
  if (!find_program({triple + "-g++"})) {
    SKIP_TEST(triple + "-g++ is missing");
  }
  const testing::Shell shell;
  shell.must("echo 'int main(void) { return 0; }' | " + triple + "-gcc -xc - -o p");
  shell.expect(0, "jitrig check --function main --profiler perf -- ./p",
               "unchecked: the real perf: the installed one cannot unwind " + target);
}

TEST_CASE("a perf that unwinds with libdw is not blamed for a target that it does not know") {
  const std::filesystem::path perf = testing::build_directory() / "perf-with-libdw";
  if (!std::filesystem::exists(perf)) {
    SKIP_TEST("needs the perf of ci/build-perf");
  }
  const testing::Shell shell;
  const auto check = [&](const std::string& compiler, const std::string& says) {
    shell.must("echo 'int f(void) { return 0; } int main(void) { return f(); }' | " + compiler +
               " -xc - -o p");
    shell.expect(0,
                 fmt::format("jitrig check --function f --profiler perf --perf {} -- ./p",
                             shell_quote(perf.string())),
                 says);
  };
  check("aarch64-linux-gnu-gcc", "the installed one cannot unwind aarch64");
  check("i686-linux-gnu-gcc", "confirmed: perf agrees");
}

} // namespace jitrig
