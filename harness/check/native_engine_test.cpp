// --engine native gives the verdicts that QEMU gives, on this machine's CPU.

#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "testing/oracle/recording.hpp"
#include "testing/oracle/shell.hpp"
#include "testing/user_session.hpp"

namespace jitrig {
namespace {

std::string findings_on(const testing::Shell& shell, const std::string& engine,
                        const std::string& arguments) {
  const ProgramOutput ran =
      shell.run(fmt::format("jitrig check --json report.json --engine {} {}", engine, arguments));
  INFO(ran.errors);
  const Result result = parse_json_report(read_text_file(shell.folder() / "report.json"), "").at(0);
  CHECK(result.instructions_checked > 0);
  return fmt::format("{}\n{}", ran.end.exit_status, testing::describe_findings(result));
}

} // namespace

TEST_CASE("the native engine finds in threads and children what QEMU finds") {
  const testing::Shell shell;
  shell.must("gcc -O1 $SOURCES/family.c -o family -pthread");
  for (const std::string part :
       {"right", "wrong", "fork", "race", "killed", "close", "vfork ./family wrong",
        "spawn ./family wrong", "exec ./family wrong"}) {
    INFO(part);
    const std::string arguments = "--function 'part_*' -- ./family " + part;
    CHECK(findings_on(shell, "native", arguments) == findings_on(shell, "qemu", arguments));
  }
  shell.expect(exit_status::failed,
               "jitrig check --engine native --linger 1 --function 'part_*' -- ./family daemon",
               "the rest of family: it outlived the program");
}

TEST_CASE("the native engine follows signals, and ends as the program does") {
  const testing::Shell shell;
  shell.build_verdicts();
  for (const std::string part : {"stale", "convention", "handle trap", "exit", "abort"}) {
    INFO(part);
    const std::string arguments =
        "--function right --function trap --function '*_copy' --function '*_convention' -- ./p " +
        part;
    CHECK(findings_on(shell, "native", arguments) == findings_on(shell, "qemu", arguments));
  }
}

TEST_CASE("the native engine checks a JIT's registered code") {
  const testing::Shell shell;
  write_file(shell.folder() / "wrong.toml", testing::wrong_cfa_scenario);
  shell.must("jitrig emit wrong.toml --target x86_64 -o made");
  CHECK(findings_on(shell, "native", "made/guest") == findings_on(shell, "qemu", "made/guest"));

  shell.build_jit();
  shell.expect(exit_status::nothing_checked, "jitrig check --engine native -- ./jit one rows",
               "code in a shared mapping, where no breakpoint can be set");
}

TEST_CASE("past the limit on visits, one call is not taken for another") {
  const testing::Shell shell;
  shell.must("gcc -O1 $SOURCES/late_path.c -o p");
  shell.expect(exit_status::held,
               "jitrig check --engine native --visits 1 --function late_path ./p");
}

TEST_CASE("the native engine is offered for what QEMU lacks, and checks it") {
  const testing::Shell shell;
  shell.build_verdicts();
  shell.expect(exit_status::trouble, "jitrig check --function avx512 -- ./p avx512",
               "--engine native");
  shell.expect(exit_status::nothing_checked, "jitrig check --function avx512 -- ./p one",
               "such as avx512: QEMU's CPU lacks that");
  CHECK_THAT(shell.run("jitrig check --function '*_copy' --function save_by_vector ./p one").errors,
             !testing::contains("--engine native"));
  if (!shell.run("./p avx512").end.succeeded()) {
    SKIP_TEST("this machine has no AVX-512");
  }
  shell.expect(exit_status::held, "jitrig check --engine native --function avx512 -- ./p avx512",
               "100% proved");
}

} // namespace jitrig
