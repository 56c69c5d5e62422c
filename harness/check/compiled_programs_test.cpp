// Real compiler output must raise no false alarm. The compilers' own faults are in the baselines
// beside workout.cc, where each entry's note says what readelf and objdump show.

#include "harness/report/verdict.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/recording.hpp"

namespace jitrig {
namespace {

constexpr const char* every_part = "qawlescft";

/// What the program prints when it runs on this machine, with no jitrig.
const std::string& native_output() {
  static const std::string output = [] {
    const TemporaryDirectory folder;
    testing::run_tool({"g++", "-pthread", testing::test_program("workout.cc"), "-o", folder.path() / "workout"});
    return run_program({.arguments = {folder.path() / "workout", every_part}}).output;
  }();
  return output;
}

void check_workout(std::vector<std::string> compiler, const std::string& baseline) {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  compiler.insert(compiler.end(), {"-g", "-fasynchronous-unwind-tables", "-pthread", testing::test_program("workout.cc"), "-o", program});
  testing::run_tool(std::move(compiler));
  testing::CheckedRun run = testing::run_check({"--function", "work_*", "--baseline", testing::test_program(baseline), "--", program, every_part, "9"});
  std::erase_if(run.result.findings, [](const Finding& finding) { return finding.expected; });
  INFO(run.result.reason);
  CHECK(testing::describe_findings(run.result) == "");
  CHECK(run.exit_status == exit_status::held);
  CHECK(run.output == native_output());
  REQUIRE(run.result.program);
  CHECK(run.result.program->exit_status == 9);
  for (const char* name : {"work_compare", "work_alloca", "work_handler", "work_thread"}) {
    INFO(name);
    REQUIRE(run.function(name) != nullptr);
    CHECK(run.function(name)->instructions > 0);
  }
}

/// One target for each of Debian's cross compilers that is installed.
std::vector<const Target*> targets_with_compilers() {
  std::vector<const Target*> targets;
  for (const Target* target : all_targets()) {
    const std::string& triple = target->toolchain.debian_triple;
    if (!triple.empty() && find_program({triple + "-g++"}) && (targets.empty() || targets.back()->toolchain.debian_triple != triple)) {
      targets.push_back(target);
    }
  }
  return targets;
}

} // namespace

TEST_CASE("programs from GCC give no false finding") {
  const std::string level = GENERATE("-O0", "-O2");
  const std::vector<const Target*> targets = targets_with_compilers();
  REQUIRE(!targets.empty());
  for (const Target* target : targets) {
    INFO(target->abi.name << ' ' << level);
    check_workout({target->toolchain.debian_triple + "-g++", level}, "gcc-faults.json");
  }
}

TEST_CASE("programs from clang give no false finding") {
  if (!find_program({"clang++-19"}) || !find_program({"ld.lld-19"})) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const std::string level = GENERATE("-O0", "-O2");
  for (const Target* target : targets_with_compilers()) {
    INFO(target->abi.name << ' ' << level);
    std::vector<std::string> compiler{"clang++-19", "--target=" + target->toolchain.debian_triple, "-L/usr/" + target->toolchain.debian_triple + "/lib", level};
    // GNU ld cannot link all of clang's output, and lld knows neither descriptors nor windows.
    if (!target->abi.has_function_descriptors && !target->abi.has_register_windows) {
      compiler.emplace_back("--ld-path=" + find_program({"ld.lld-19"})->string());
    }
    check_workout(std::move(compiler), "clang-faults.json");
  }
}

TEST_CASE("the program's death by a signal is reported apart from the verdict") {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  const std::string linking = GENERATE("-static", "-no-pie", "-static-pie");
  testing::run_tool({"g++", "-O2", linking, "-pthread", testing::test_program("workout.cc"), "-o", program});
  const testing::CheckedRun run = testing::run_check({"--function", "work_*", "--", program, "q!"});
  INFO(linking << '\n' << run.errors);
  CHECK(run.exit_status == exit_status::held);
  CHECK(run.result.program->signal == "SIGABRT");
  CHECK(run.function("work_compare")->unchecked_offsets.empty());
}

TEST_CASE("a stripped program's functions are known by their FDEs") {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  testing::run_tool({"g++", "-O2", "-s", "-pthread", testing::test_program("workout.cc"), "-o", program});
  const testing::CheckedRun run = testing::run_check({"--function", "workout+0x*", "--", program, "qale"});
  INFO(run.errors);
  CHECK(run.exit_status == exit_status::held);
  CHECK(run.result.instructions_checked > 200);
}

} // namespace jitrig
