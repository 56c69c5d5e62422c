// Real compiler output must raise no false alarm. The compilers' own faults are in the baselines
// beside workout.cc, where each entry's note says what readelf and objdump show.

#include "harness/report/verdict.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/recording.hpp"

#include <algorithm>

namespace jitrig {
namespace {

/// QEMU 7.2 itself crashes in `swapcontext` where there are register windows.
std::string parts_for(const Target& target) {
  return target.abi.has_register_windows ? "qawlesft" : "qawlescft";
}

/// What the program prints when it runs on this machine, with no jitrig.
std::string native_output(const std::string& parts) {
  static const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  if (!std::filesystem::exists(program)) {
    testing::run_tool({"g++", "-pthread", testing::test_program("workout.cc"), "-o", program});
  }
  return run_program({.arguments = {program, parts}}).output;
}

void check_workout(const Target& target, std::vector<std::string> compiler,
                   const std::string& baseline, std::string parts = "") {
  parts.insert(0, parts_for(target));
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  compiler.insert(compiler.end(), {"-g", "-fasynchronous-unwind-tables", "-pthread",
                                   testing::test_program("workout.cc"), "-o", program});
  if (!run_program({.arguments = compiler}).end.succeeded()) {
    // GNU ld 2.40 crashes on clang's RISC-V debug information.
    compiler.emplace_back("-fuse-ld=lld-19");
    testing::run_tool(std::move(compiler));
  }
  testing::CheckedRun run = testing::run_check(
      {"--timeout", "120", "--program-status", "9", "--function", "work_*", "--baseline",
       testing::test_program(baseline), "--", program, parts, "9"});
  std::erase_if(run.result.findings, [](const Finding& finding) { return finding.expected; });
  INFO(run.result.reason);
  CHECK(testing::describe_findings(run.result) == "");
  CHECK(run.exit_status == exit_status::held);
  CHECK(run.output == native_output(parts));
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
    if (triple.empty() || (!targets.empty() && targets.back()->toolchain.debian_triple == triple)) {
      continue;
    }
    if (find_program({triple + "-g++"})) {
      targets.push_back(target);
    } else {
      testing::leave_out(triple + "-g++ is missing");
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
    check_workout(*target, {target->toolchain.debian_triple + "-g++", level}, "gcc-faults.json");
  }
}

TEST_CASE("programs from clang give no false finding") {
  if (!find_program({"clang++-19"}) || !find_program({"ld.lld-19"})) {
    SKIP_TEST("clang 19 or lld 19 is missing");
  }
  const std::string level = GENERATE("-O0", "-O2");
  for (const Target* target : targets_with_compilers()) {
    INFO(target->abi.name << ' ' << level);
    const std::string& triple = target->toolchain.debian_triple;
    check_workout(*target, {"clang++-19", "--target=" + triple, "-L/usr/" + triple + "/lib", level},
                  "clang-faults.json");
  }
}

TEST_CASE("a program that signs its return addresses runs and forks as usual") {
  if (!find_program({"aarch64-linux-gnu-g++"})) {
    SKIP_TEST("there is no compiler for aarch64");
  }
  check_workout(*find_target("aarch64"),
                {"aarch64-linux-gnu-g++", "-O2", "-mbranch-protection=standard"},
                "gcc-faults.json");
}

TEST_CASE("threads that start and end in the same code give no false finding") {
  // Between them: delay slots, exclusive sequences and register windows.
  const std::vector<std::string> names{"x86_64", "ppc", "mipsel", "s390x", "sparc64"};
  for (const Target* target : targets_with_compilers()) {
    if (std::ranges::count(names, target->abi.name) != 0) {
      INFO(target->abi.name);
      check_workout(*target, {target->toolchain.debian_triple + "-g++", "-O2"}, "gcc-faults.json",
                    "m");
    }
  }
}

TEST_CASE("a program's death by a signal fails the run, and loses no evidence") {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  const std::string linking = GENERATE("-static", "-no-pie", "-static-pie");
  testing::run_tool(
      {"g++", "-O2", linking, "-pthread", testing::test_program("workout.cc"), "-o", program});
  const testing::CheckedRun run = testing::run_check({"--function", "work_*", "--", program, "q!"});
  INFO(linking << '\n' << run.errors);
  CHECK(run.exit_status == exit_status::failed);
  CHECK(run.findings("program-failed").size() == run.result.findings.size());
  CHECK(run.result.program->signal == "SIGABRT");
  CHECK(run.function("work_compare")->unchecked_offsets.empty());
}

TEST_CASE("a stripped program's functions are known by their FDEs") {
  const TemporaryDirectory folder;
  const std::string program = folder.path() / "workout";
  testing::run_tool(
      {"g++", "-O2", "-s", "-pthread", testing::test_program("workout.cc"), "-o", program});
  const testing::CheckedRun run =
      testing::run_check({"--function", "workout+0x*", "--", program, "qale"});
  INFO(run.errors);
  CHECK(run.exit_status == exit_status::held);
  CHECK(run.result.instructions_checked > 200);
}

} // namespace jitrig
