// The expected faults are those that stepping these JITs in GDB shows.

#include "harness/report/coverage.hpp"
#include "harness/report/verdict.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/recording.hpp"
#include "testing/paths.hpp"

namespace jitrig {
namespace {

/// Where ci/build-luajit leaves it.
std::filesystem::path luajit_for(const std::string& target) {
  return testing::build_directory() / "luajit" / ("luajit-" + target);
}

} // namespace

TEST_CASE("the faults of LuaJIT are found and named") {
  using Case = std::pair<std::string, std::vector<std::string>>;
  const auto [target, messages] = GENERATE(values<Case>({
      {"x86_64", {"r12 and r13 are swapped", "async wrong-cfa TRACE_2"}},
      {"aarch64",
       {"the CFA is 16 bytes too low", "x19-x28 are in reverse order", "x29 is called register 31",
        "d8-d15 are numbered 40-47, not 72-79"}},
      {"arm", {"r4 is at CFA-100, not CFA-36, which holds part of d15", "d8-d15 have no rules"}},
      {"ppc", {}},
  }));
  if (!std::filesystem::exists(luajit_for(target))) {
    SKIP_TEST("ci/build-luajit has not built LuaJIT for " + target);
  }
  const testing::CheckedRun run =
      testing::run_check({"--", luajit_for(target), testing::test_program("traces.lua")});
  const std::string findings = testing::describe_findings(run.result);
  INFO(target << '\n' << findings << run.result.reason);
  const ProgramOutput alone =
      run_program({.arguments = {luajit_for("x86_64"), testing::test_program("traces.lua")}});
  CHECK(run.output == alone.output);
  CHECK(run.result.instructions_checked > 1000);
  REQUIRE(run.function("TRACE_2") != nullptr);
  CHECK(coverage_of(run.results) > 50);
  for (const std::string& message : messages) {
    CHECK_THAT(findings, testing::contains(message));
  }
  if (messages.empty()) {
    CHECK_THAT(findings, !testing::contains("call-site"));
  } else {
    CHECK(run.exit_status == exit_status::failed);
  }
}

TEST_CASE("saved objects can be dumped") {
  if (!std::filesystem::exists(luajit_for("x86_64"))) {
    SKIP_TEST("ci/build-luajit has not built LuaJIT");
  }
  const TemporaryDirectory folder;
  const testing::CheckedRun run =
      testing::run_check({"--save-objects", folder.path() / "objects", "--", luajit_for("x86_64"),
                          testing::test_program("traces.lua")});
  REQUIRE(run.function("TRACE_1") != nullptr);
  CHECK(std::filesystem::file_size(folder.path() / "objects/0001.text.bin") ==
        run.function("TRACE_1")->size);
  const ProgramOutput dump = run_program(
      {.arguments = {testing::jitrig_program(), "dump", folder.path() / "objects/0001.elf"}});
  CHECK_THAT(dump.output, testing::contains("TRACE_1"));
}

TEST_CASE("a JIT that compiles nothing is told apart from one with no interface") {
  if (!std::filesystem::exists(luajit_for("x86_64"))) {
    SKIP_TEST("ci/build-luajit has not built LuaJIT");
  }
  const testing::CheckedRun run =
      testing::run_check({"--program-status", "7", "--", luajit_for("x86_64"), "-e", "os.exit(7)"});
  CHECK(run.exit_status == exit_status::nothing_checked);
  CHECK_THAT(run.result.reason, testing::contains("never called"));
  CHECK(run.result.program->exit_status == 7);
}

TEST_CASE("the functions that lli compiles are checked") {
  if (!find_program({"lli-19"})) {
    SKIP_TEST("lli-19 is missing");
  }
  const std::string kind = GENERATE("orc", "mcjit");
  const testing::CheckedRun run =
      testing::run_check({"--", "lli-19", "--jit-kind=" + kind, testing::test_program("loop.ll")});
  INFO(kind << '\n' << run.errors);
  CHECK(run.output == "8\n");
  CHECK(run.exit_status == exit_status::held);
  REQUIRE(run.function("fibonacci") != nullptr);
  CHECK(run.function("fibonacci")->unchecked_offsets.empty());
}

TEST_CASE("the functions that PHP compiles are checked") {
  if (!find_program({"php"})) {
    SKIP_TEST("php is missing");
  }
  const testing::CheckedRun run = testing::run_check(
      {"--", "php", "-n", "-dzend_extension=opcache", "-dopcache.enable_cli=1",
       "-dopcache.jit=function", "-dopcache.jit_buffer_size=16M", "-dopcache.jit_debug=0x100",
       "-dopcache.file_update_protection=0", testing::test_program("loop.php")});
  INFO(run.errors);
  CHECK(run.output == "375\n");
  CHECK(run.result.program->exit_status == 0);
  REQUIRE(run.function("JIT$triangle") != nullptr);
  CHECK(run.function("JIT$triangle")->instructions > 20);
}

} // namespace jitrig
