#include "harness/check/debugger_witness.hpp"

#include "emitters/guest/guest.hpp"
#include "harness/support/files.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"

#include <algorithm>

namespace jitrig {
namespace {

Result check_with_gdb(const std::function<void(guest::BuiltFunction&)>& edit,
                      const std::string& gdb_arguments = {}) {
  guest::Program program;
  program.functions = {{.name = "F",
                        .code = guest::Stub{.frame = {.saves = 2},
                                            .body = {{.line = 2}, {.line = 3, .call = "helper"}}},
                        .file = "x.lua",
                        .edit = edit}};
  program.actions = {guest::Register{.objects = {"F"}},
                     guest::Call{.function = "F", .argument = 5, .result = 5}};
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "guest";
  write_file(path, guest::build_guest(program, *find_target("aarch64")).elf, FileMode::executable);
  write_file(directory.path() / "gdb", "#!/bin/sh\nexec gdb-multiarch \"$@\" " + gdb_arguments,
             FileMode::executable);
  CheckExtensions extensions;
  extensions.push_back(make_gdb_witness({.gdb = directory.path() / "gdb"}));
  Result result =
      check_program({.command = {path.string()}, .engine = testing::built_engine()}, extensions)
          .results.at(0);
  REQUIRE(result.program);
  CHECK(result.program->exit_status == 0);
  return result;
}

} // namespace

TEST_CASE("GDB confirms breakpoints by symbol and by line in registered code") {
  const Result result = check_with_gdb({});
  CHECK(result.findings.empty());
  REQUIRE(result.confirmed.size() == 2);
  CHECK_THAT(result.confirmed[0] + result.confirmed[1],
             testing::contains("the symbol F") && testing::contains("the line x.lua:2"));
}

TEST_CASE("a breakpoint that GDB cannot set is a finding") {
  const Result result = check_with_gdb({}, "--readnever");
  REQUIRE(result.findings.size() == 1);
  CHECK(result.findings[0].code == "breakpoint-missed");
  CHECK_THAT(result.findings[0].message, testing::contains("x.lua:2"));
}

TEST_CASE("a finding gets the backtrace that GDB shows there") {
  const Result result =
      check_with_gdb([](guest::BuiltFunction& function) { function.events.clear(); });
  const auto shown = std::ranges::find_if(
      result.findings, [](const Finding& finding) { return !finding.backtrace.empty(); });
  REQUIRE(shown != result.findings.end());
  CHECK_THAT(shown->backtrace,
             testing::contains("F x.lua:2") && testing::contains("the caller of frame 0 has"));
}

TEST_CASE("a GDB that dies is an error but the program runs to its end") {
  CHECK(check_with_gdb({}, "-ex quit").status == Status::error);
}

} // namespace jitrig
