#include "testing/skips.hpp"

#include "harness/support/files.hpp"
#include "harness/support/process.hpp"
#include "testing/catch.hpp"
#include "testing/paths.hpp"

namespace jitrig::testing {
namespace {

/// What CTest makes of a command, under a list of the skips that are allowed.
std::string verdict_on(const std::vector<std::string>& command,
                       const std::optional<std::string>& allowed) {
  const TemporaryDirectory folder;
  const std::string list = folder.path() / "allowed";
  write_file(list, allowed.value_or(""));
  const ProgramOutput run = run_program(
      {.arguments = command, .environment = {"JITRIG_ALLOW_SKIPS=" + (allowed ? list : "")}});
  if (run.end.exit_status == 77 || run.output.find("test skipped: ") != std::string::npos) {
    return "skipped";
  }
  return run.end.succeeded() ? "passed" : "failed";
}

std::vector<std::string> sample_test(const std::string& name) {
  return {build_directory() / "tests/testing_test", "--warn", "NoAssertions",
          "sample that " + name};
}

} // namespace

TEST_CASE("sample that skips", "[.]") { SKIP_TEST("needs a teapot"); }

TEST_CASE("sample that leaves out a part", "[.]") {
  leave_out("needs a teapot");
  SUCCEED();
}

TEST_CASE("sample that skips one value and fails on another", "[.]") {
  if (GENERATE(true, false)) {
    SKIP_TEST("needs a teapot");
  }
  FAIL();
}

TEST_CASE("sample that asserts nothing", "[.]") {}

TEST_CASE("a skip that is not in the list fails its test") {
  const std::vector<std::string> skips = sample_test("skips");
  CHECK(verdict_on(skips, std::nullopt) == "skipped");
  CHECK(verdict_on(skips, "# Why\n\nskips_test.cpp needs a tea*\n") == "skipped");
  CHECK(verdict_on(skips, "") == "failed");
  CHECK(verdict_on(skips, "skips_test.cpp needs a kettle\n") == "failed");
  CHECK(verdict_on(skips, "other_test.cpp needs a teapot\n") == "failed");
  CHECK(verdict_on(sample_test("leaves out a part"), "* needs a teapot") == "passed");
  CHECK(verdict_on(sample_test("leaves out a part"), "") == "failed");
}

TEST_CASE("a skip hides no failure and a test that asserts nothing fails") {
  CHECK(verdict_on(sample_test("skips one value and fails on another"), "* *") == "failed");
  CHECK(verdict_on(sample_test("asserts nothing"), "* *") == "failed");
}

TEST_CASE("a shell test's skip that is not in the list fails it") {
  const std::string common = source_directory() / "packaging/tests/common.sh";
  const std::vector<std::string> script{"bash", "-c", R"(. "$1"; need no-such-teapot)",
                                        "tests/tea.sh", common};
  CHECK(verdict_on(script, std::nullopt) == "skipped");
  CHECK(verdict_on(script, "# Why\n\ntea.sh no-such-* is not installed") == "skipped");
  CHECK(verdict_on(script, "") == "failed");
  CHECK(verdict_on(script, "tea.sh git is not installed\n") == "failed");
  CHECK(verdict_on(script, "deb.sh *\n") == "failed");
}

} // namespace jitrig::testing
