// Wrapping a build or a test run: --emulate, and --evidence in a runner's hook.

#include "harness/report/coverage.hpp"
#include "harness/report/json.hpp"
#include "harness/report/verdict.hpp"
#include "testing/oracle/shell.hpp"

namespace jitrig {

TEST_CASE("the programs that --emulate matches are checked, and so are their children") {
  const testing::Shell shell;
  shell.build_verdicts();
  shell.must("cp p q; ln -s p link; gcc -static -O1 $SOURCES/family.c -o family -pthread; "
             "printf '#!/bin/sh\\n./q wrong\\n' > script; chmod +x script; "
             "printf 'all:\\n\\t./p wrong\\n' > Makefile");
  const std::string check = "jitrig check --function wrong --function right ";
  for (const std::string options :
       {"--emulate p -- ./p wrong", "--emulate p -- make", "--emulate p -- ./link wrong",
        "--emulate \"$PWD/p\" -- env ./p wrong", "--emulate script -- sh -c ./script",
        "--emulate p -- ./family spawn ./p wrong", "--emulate p -- ./family vfork ./p wrong"}) {
    shell.expect(exit_status::failed, check + options, "error[wrong-cfa]");
  }
  shell.expect(exit_status::held, check + "--emulate p -- sh -c './q wrong; ./p one'");
  shell.expect(exit_status::trouble, check + "--emulate pp -- ./p wrong",
               "no executable matches \"pp\" (the nearest: p");
}

TEST_CASE("the programs that --emulate does not match are left to the kernel") {
  const testing::Shell shell;
  shell.build_verdicts();
  shell.must("gcc -fsanitize=address $SOURCES/verdicts.c -o tool");
  shell.expect(exit_status::held,
               "jitrig check --emulate p --function right -- sh -c './tool && ./p one'");
}

TEST_CASE("a program that --emulate cannot move to QEMU runs, and is listed") {
  const testing::Shell shell;
  shell.build_verdicts("-static");
  shell.expect(
      exit_status::nothing_checked,
      "jitrig check --timeout 20 --emulate p --function right -- sh -c 'ulimit -n 3; ./p one'",
      "the program ./p was not followed");
}

TEST_CASE("a program for another CPU is emulated whatever --emulate says") {
  if (!find_program({"aarch64-linux-gnu-gcc"})) {
    SKIP_TEST("a cross compiler is missing");
  }
  const testing::Shell shell;
  shell.must("aarch64-linux-gnu-gcc -O1 $SOURCES/family.c -o family -pthread");
  shell.expect(
      exit_status::failed,
      "jitrig check --emulate true --function part_wrong -- sh -c '/bin/true; ./family wrong'",
      "aarch64");
}

TEST_CASE("a filter that the system refuses is an error that names the alternative") {
  const testing::Shell shell;
  shell.build_verdicts();
  // The kernel allows one listener in a chain of filters.
  shell.expect(exit_status::trouble,
               "jitrig check --emulate p --function right --program-status 2 -- "
               "jitrig check --emulate p --function right -- ./p one",
               "Leave the option out");
}

TEST_CASE("a run that spends its time in other programs is offered --emulate") {
  const testing::Shell shell;
  shell.build_verdicts();
  // It ends when it has used this much time, however slow the machine.
  shell.expect(exit_status::held,
               "jitrig check --function right -- sh -c "
               "'./p one; (ulimit -t 2; trap exit XCPU; ulimit -S -t 1; while :; do :; done); :'",
               "They run natively with --emulate p");
}

TEST_CASE("runs with --evidence end as their programs do, and are judged together") {
  const testing::Shell shell;
  shell.build_verdicts();
  const std::string hook = "jitrig check --evidence runs --function right --function wrong -- ";
  shell.expect(exit_status::trouble, "mkdir runs; jitrig report runs", "holds no runs");
  shell.expect(3, hook + "./p exit");
  shell.expect(0, hook + "true");
  shell.expect(exit_status::failed, "jitrig report --min-coverage 90 runs",
               "--min-coverage is 90%");

  shell.must(fmt::format(
      "for run in 1 2 3 4; do {} ./p wrong 2>> said & done; wait; test ! -s said", hook));
  shell.expect(exit_status::failed, "jitrig report --json merged.json runs", "error[wrong-cfa]");
  shell.expect(exit_status::failed,
               "jitrig check --json one.json --function right --function wrong -- ./p wrong");
  const auto read = [&](const std::string& name) {
    return parse_json_report(read_text_file(shell.folder() / name), name);
  };
  CHECK(read("merged.json").at(0).findings.size() == 1);
  CHECK(describe_shares(read("merged.json")) == describe_shares(read("one.json")));

  shell.expect(exit_status::held, "jitrig report --baseline known.json --update-baseline runs");
  shell.expect(exit_status::held, "jitrig report --baseline known.json --min-coverage 90 runs");
  shell.expect(0, hook + "./p abort; test $? = 134");
  shell.expect(exit_status::trouble, "jitrig check --evidence runs --baseline known.json -- ./p",
               "options of `jitrig report`");
}

TEST_CASE("a choice that no run matched is an error of the merged report") {
  const testing::Shell shell;
  shell.build_verdicts();
  shell.must("jitrig check --evidence runs --function right --function rihgt -- ./p one");
  shell.expect(exit_status::trouble, "jitrig report runs", "no function matches \"rihgt\"");
  shell.must("jitrig check --evidence idle -- true");
  shell.expect(exit_status::nothing_checked, "jitrig report idle", "nothing was checked");
}

} // namespace jitrig
