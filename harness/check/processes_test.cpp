// `check` follows a program into its threads and children, and changes nothing that it does.

#include "harness/relay/program.hpp"
#include "harness/report/verdict.hpp"
#include "harness/support/text.hpp"
#include "testing/catch.hpp"
#include "testing/oracle/checked_run.hpp"
#include "testing/oracle/recording.hpp"
#include "testing/paths.hpp"

#include <fmt/core.h>

#include <csignal>

namespace jitrig {
namespace {

using Words = std::vector<std::string>;

/// A C program, built by Debian's compiler for a target.
class CProgram {
public:
  static bool can_build(const std::string& target) {
    return find_program({compiler(target)}).has_value() &&
           !why_own_engine_is_missing(*find_target(target), testing::built_engine());
  }
  explicit CProgram(const std::string& target = "x86_64",
                    const std::filesystem::path& source = testing::test_program("family.c")) {
    testing::run_tool(
        {compiler(target), "-O1", "-g", "-static", "-pthread", source, "-o", path(), "-lm"});
  }

  std::string path() const { return folder_.path() / "program"; }
  std::string script(const std::string& text) const {
    const std::string script = folder_.path() / "script";
    write_file(script, std::string_view(text), FileMode::executable);
    return script;
  }

private:
  static std::string compiler(const std::string& target) {
    return find_target(target)->toolchain.debian_triple + "-gcc";
  }

  TemporaryDirectory folder_;
};

testing::CheckedRun check_parts(const Words& command, Words options = {}) {
  options.insert(options.end(), {"--function", "part_*", "--"});
  options.insert(options.end(), command.begin(), command.end());
  return testing::run_check(std::move(options));
}

Words blamed(const Result& result) {
  Words functions;
  for (const Finding& finding : result.findings) {
    functions.push_back(finding.function);
  }
  std::ranges::sort(functions);
  return functions;
}

std::string unchecked(const testing::CheckedRun& run) { return join(run.result.unchecked, "\n"); }

} // namespace

TEST_CASE("a fault is found wherever the program takes it") {
  const std::string target = GENERATE("x86_64", "thumb", "s390x");
  if (!CProgram::can_build(target)) {
    SKIP_TEST("the compiler or QEMU for " + target + " is missing");
  }
  const CProgram family(target);
  const std::string self = family.path();
  CHECK(check_parts({self, "spawn", self}).exit_status == exit_status::held);
  for (const Words& command : std::vector<Words>{{self, "fork"},
                                                 {self, "vfork", self, "wrong"},
                                                 {self, "spawn", self, "wrong"},
                                                 {self, "exec", self, "wrong"},
                                                 {self, "killed"},
                                                 {self, "close"},
                                                 {"env", "-i", self, "wrong"},
                                                 {family.script("#!" + self + " wrong\n")}}) {
    const testing::CheckedRun run = check_parts(command);
    INFO(shell_command(command) << '\n' << run.errors);
    CHECK(run.exit_status == exit_status::failed);
    CHECK(run.results.size() == 1);
    CHECK(run.result.target == target);
    CHECK(blamed(run.result) == Words{"part_wrong"});
  }
}

TEST_CASE("a native script that runs two foreign programs gets a result for each") {
  if (!CProgram::can_build("aarch64") || !CProgram::can_build("mips")) {
    SKIP_TEST("a cross compiler or its QEMU is missing");
  }
  const CProgram right("aarch64");
  const CProgram wrong("mips");
  const testing::CheckedRun run = check_parts(
      {right.script(fmt::format("#!/bin/sh\n{}\n{} wrong\n", right.path(), wrong.path()))});
  CHECK(run.exit_status == exit_status::failed);
  REQUIRE(run.results.size() == 2);
  CHECK(run.results[0].target == "aarch64");
  CHECK(run.results[0].status == Status::pass);
  CHECK(run.results[1].target == "mips");
  CHECK(run.results[1].status == Status::fail);
}

TEST_CASE("an exec that fails gives the program its error") {
  const CProgram family;
  const testing::CheckedRun run = check_parts({family.path(), "exec", "/no/such/program"});
  CHECK(run.exit_status == exit_status::held);
  CHECK_THAT(run.errors, testing::contains("execve: No such file or directory"));
}

TEST_CASE("a daemon is checked while it lingers, and then ended and listed") {
  const CProgram family;
  const testing::CheckedRun run = check_parts({family.path(), "daemon"}, {"--linger", "1"});
  CHECK(blamed(run.result) == Words{"part_wrong"});
  CHECK_THAT(unchecked(run), testing::contains("it outlived the program"));
  const auto daemon = static_cast<pid_t>(parse_unsigned(trim(run.output)).value_or(0));
  REQUIRE(daemon > 0);
  CHECK(kill(daemon, 0) == -1);
}

TEST_CASE("twenty runs of threads that fork give the same findings") {
  const CProgram family;
  const testing::CheckedRun first = check_parts({family.path(), "race"});
  CHECK(blamed(first.result) ==
        Words{"part_wrong_in_child", "part_wrong_in_childs_thread", "part_wrong_in_thread"});
  for (int round = 1; round < 20; ++round) {
    const testing::CheckedRun run = check_parts({family.path(), "race"});
    CHECK(run.result.program->exit_status == 0);
    CHECK(testing::describe_findings(run.result) == testing::describe_findings(first.result));
    CHECK(run.result.instructions_checked == first.result.instructions_checked);
  }
}

TEST_CASE("the program sees its own environment and descriptors") {
  const CProgram family;
  const Words command{family.path(), "surroundings"};
  const std::string alone = run_program({.arguments = command}).output;
  CHECK(check_parts(command).output == alone);
  CHECK(check_parts({family.path(), "spawn", family.path(), "surroundings"}).output == alone);

  // QEMU's own loader would complain of this library, and QEMU would trace every system call.
  const testing::CheckedRun run =
      check_parts(command, {"--env", "LD_PRELOAD=/no/such.so", "--env", "QEMU_STRACE=1,2"});
  CHECK_THAT(run.output, testing::contains("LD_PRELOAD=/no/such.so\n"));
  CHECK_THAT(run.output, testing::contains("QEMU_STRACE=1,2\n"));
  CHECK_THAT(run.errors, !testing::contains("such.so") && !testing::contains("exit_group"));
}

TEST_CASE("stepping says when a child or an exec goes unseen") {
  if (why_unavailable(*find_target("x86_64"), EngineKind::qemu)) {
    SKIP_TEST("qemu-x86_64 is missing");
  }
  const CProgram family;
  CHECK_THAT(unchecked(check_parts({family.path(), "fork"}, {"--qemu-only"})),
             testing::contains("child"));
  const testing::CheckedRun run =
      check_parts({family.path(), "exec", "/bin/true"}, {"--qemu-only"});
  CHECK_THAT(unchecked(run), testing::contains("exec"));
  CHECK_THAT(unchecked(check_parts({family.path()}, {"--qemu-only"})),
             !testing::contains("child") && !testing::contains("exec"));
}

TEST_CASE("the CPU is the one that QEMU_CPU names") {
  const CProgram family;
  const auto run_on = [&](const std::string& cpu) {
    return run_program({.arguments = {"env", "QEMU_CPU=" + cpu, testing::jitrig_program(), "check",
                                      "--function", "part_*", "--", family.path()}});
  };
  CHECK_THAT(run_on("Nehalem").errors, testing::contains("Nehalem"));
  const ProgramOutput unknown = run_on("abacus");
  CHECK(unknown.end.exit_status == exit_status::trouble);
  CHECK_THAT(unknown.errors, testing::contains("abacus"));
}

TEST_CASE("QEMU_CPU may set a CPU's properties") {
  if (!CProgram::can_build("riscv64")) {
    SKIP_TEST("the compiler or QEMU for riscv64 is missing");
  }
  const CProgram family("riscv64");
  const ProgramOutput run =
      run_program({.arguments = {"env", "QEMU_CPU=rv64,v=true", testing::jitrig_program(), "check",
                                 "--function", "part_*", "--", "env", family.path()}});
  CHECK(run.end.succeeded());
  CHECK_THAT(run.errors, testing::contains("cpu: rv64,v=true"));
}

TEST_CASE("a program computes what it does under QEMU alone, and raises no alarm", "[long]") {
  const Target* target = GENERATE(from_range(all_targets().begin(), all_targets().end()));
  const std::string& name = target->abi.name;
  if (!CProgram::can_build(name)) {
    SKIP_TEST("the compiler or QEMU for " + name + " is missing");
  }
  const CProgram program(name, testing::source_directory() / "testing/programs/process.c");
  const std::string qemu = our_qemu(*target, testing::built_engine().qemu_folder);
  const auto faults = [](const testing::CheckedRun& run) {
    // GCC's own rows are late in some epilogues, but a call's are right on every target.
    Result calls = run.result;
    std::erase_if(calls.findings,
                  [](const Finding& finding) { return finding.severity != Severity::call_site; });
    return testing::describe_findings(calls);
  };
  for (const Words& part : std::vector<Words>{{"signals"},
                                              {"timer", "30000"},
                                              {"threads", "300"},
                                              {"children"},
                                              {"contexts"},
                                              {"generated-code"}}) {
    Words plain{qemu, program.path()};
    Words checked{"--program-status",
                  "5",
                  "--function",
                  "marker",
                  "--function",
                  "churn",
                  "--function",
                  "on_*",
                  "--function",
                  "work",
                  "--function",
                  "main",
                  "--",
                  program.path()};
    plain.insert(plain.end(), part.begin(), part.end());
    checked.insert(checked.end(), part.begin(), part.end());
    const testing::CheckedRun run = testing::run_check(checked);
    INFO(name << ' ' << part[0] << '\n' << run.errors);
    CHECK(run.output == run_program({.arguments = plain}).output);
    REQUIRE(run.result.program);
    CHECK(run.result.program->exit_status == 5);
    CHECK(run.result.instructions_checked > 0);
    CHECK(faults(run) == "");
  }
}

} // namespace jitrig
